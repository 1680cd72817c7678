import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.codec.StringCodec;
import io.lettuce.core.output.ValueOutput;
import io.lettuce.core.protocol.CommandArgs;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.IntStream;

public class WithLettuce {
  public static void main(String[] args) throws Exception {
    var keys = List.of(args).subList(1, args.length);
    try (var client = RedisClient.create(args[0]); var connection = client.connect()) {
      var redis = connection.sync();
      var async = connection.async();
      System.out.println(redis.ping());
      for (var key : keys) {
        System.out.println(Objects.requireNonNullElse(redis.get(key), "nothing"));
        System.out.println(redis.incr(key) + " " + redis.incrby(key, 10) + " " + redis.get(key));
        var replies = List.of(async.incr(key), async.incrby(key, 5), async.get(key));
        System.out.println(replies.get(0).get() + " " + replies.get(1).get() + " " + replies.get(2).get());
        redis.multi();
        redis.incr(key);
        redis.incr(key);
        redis.get(key);
        System.out.printf("%s %s %s%n", redis.exec().stream().toArray());
        var distinct = IntStream.range(0, 50).parallel().mapToLong(i -> redis.incr(key)).distinct().count();
        System.out.println(distinct + " " + redis.get(key));
      }
      var words = new CommandArgs<>(StringCodec.UTF8).addKey("default");
      showUnlessRefused(() -> redis.dispatch(() -> "NEXT".getBytes(), new ValueOutput<>(StringCodec.UTF8), words));
      showUnlessRefused(() -> redis.set(keys.get(0), "0"));
    }
  }

  static void showUnlessRefused(Supplier<String> call) {
    try {
      System.out.println(call.get());
    } catch (RedisCommandExecutionException refusal) {
      System.out.println("refused");
    }
  }
}
