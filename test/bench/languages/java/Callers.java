import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.idmint.v1.IdServiceGrpc;
import io.idmint.v1.NextRequest;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import java.util.function.Supplier;
import java.util.stream.Stream;
import redis.clients.jedis.Jedis;

/** Prints IDs a second: Callers buffer|unary|redis TARGET THREADS WARM_UP_SECONDS SECONDS SIZE */
public class Callers {
  public static void main(String[] args) throws Exception {
    var connect = connector(args[0], args[1], Integer.parseInt(args[5]));
    var callers = Stream.generate(connect).limit(Integer.parseInt(args[2])).toList();
    rate(callers, Double.parseDouble(args[3]));
    System.out.println(rate(callers, Double.parseDouble(args[4])));
  }

  private static Supplier<LongSupplier> connector(String way, String target, int size) {
    if (way.equals("redis")) {
      return () -> {
        var connection = new Jedis(URI.create(target));
        return () -> connection.incr("bench");
      };
    }
    var channel = Grpc.newChannelBuilder(target, InsecureChannelCredentials.create()).build();
    if (way.equals("buffer")) {
      var ids = new IdBuffer(channel, "bench", size);
      return () -> ids::next;
    }
    var stub = IdServiceGrpc.newBlockingStub(channel);
    var request = NextRequest.newBuilder().setKeyspace("bench").build();
    return () -> () -> stub.next(request).getIds(0);
  }

  private static double rate(List<LongSupplier> callers, double seconds) throws Exception {
    var start = new CountDownLatch(1);
    var over = new AtomicBoolean();
    var counts = new ArrayList<FutureTask<Long>>();
    for (var caller : callers) {
      var count =
          new FutureTask<>(
              () -> {
                start.await();
                long calls = 0;
                for (; !over.get(); calls++) {
                  caller.getAsLong();
                }
                return calls;
              });
      counts.add(count);
      new Thread(count).start();
    }
    long began = System.nanoTime();
    start.countDown();
    Thread.sleep((long) (seconds * 1000));
    over.set(true);
    long total = 0;
    for (var count : counts) {
      total += count.get();
    }
    return total * 1e9 / (System.nanoTime() - began);
  }
}
