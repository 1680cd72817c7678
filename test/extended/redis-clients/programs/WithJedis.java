import java.net.URI;
import java.util.List;
import java.util.Objects;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import redis.clients.jedis.RedisClient;
import redis.clients.jedis.exceptions.JedisDataException;

public class WithJedis {
  public static void main(String[] args) {
    var keys = List.of(args).subList(1, args.length);
    try (var redis = RedisClient.create(URI.create(args[0]))) {
      System.out.println(redis.ping());
      for (var key : keys) {
        System.out.println(Objects.requireNonNullElse(redis.get(key), "nothing"));
        System.out.println(redis.incr(key) + " " + redis.incrBy(key, 10) + " " + redis.get(key));
        try (var pipeline = redis.pipelined()) {
          var replies = List.of(pipeline.incr(key), pipeline.incrBy(key, 5), pipeline.get(key));
          pipeline.sync();
          System.out.println(replies.get(0).get() + " " + replies.get(1).get() + " " + replies.get(2).get());
        }
        try (var transaction = redis.multi()) {
          transaction.incr(key);
          transaction.incr(key);
          transaction.get(key);
          System.out.printf("%s %s %s%n", transaction.exec().toArray());
        }
        var distinct = IntStream.range(0, 50).parallel().mapToLong(i -> redis.incr(key)).distinct().count();
        System.out.println(distinct + " " + redis.get(key));
      }
      showUnlessRefused(() -> new String((byte[]) redis.sendCommand(() -> "NEXT".getBytes(), "default")));
      showUnlessRefused(() -> redis.set(keys.get(0), "0"));
    }
  }

  static void showUnlessRefused(Supplier<String> call) {
    try {
      System.out.println(call.get());
    } catch (JedisDataException refusal) {
      System.out.println("refused");
    }
  }
}
