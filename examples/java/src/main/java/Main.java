import com.google.gson.Gson;
import com.google.gson.reflect.TypeToken;
import io.grpc.Channel;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import io.idmint.v1.IdServiceGrpc;
import io.idmint.v1.NextRequest;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** Prints IDs, one call each. With THREADS, that many threads share a buffer instead, and each prints CALLS IDs. */
public class Main {
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("idmint-reason", Metadata.ASCII_STRING_MARSHALLER);

  public static void main(String[] args) throws IOException, InterruptedException {
    if (args.length != 3 && args.length != 4) {
      fail("usage: java -cp 'target/classes:target/dependency/*' Main TARGET KEYSPACE CALLS [THREADS]");
    }
    var json = Files.readString(Path.of("../service-config.json"));
    var serviceConfig = new Gson().fromJson(json, new TypeToken<Map<String, Object>>() {});

    // One channel serves the whole process.
    var channel =
        Grpc.newChannelBuilder(args[0], InsecureChannelCredentials.create())
            .defaultServiceConfig(serviceConfig)
            .build();
    int calls = Integer.parseInt(args[2]);
    if (args.length == 4) {
      shareBuffer(channel, args[1], calls, Integer.parseInt(args[3]));
    } else {
      repeat(calls, () -> System.out.println(call(channel, args[1])));
    }
    channel.shutdown();
  }

  private static Object call(Channel channel, String keyspace) {
    var stub = IdServiceGrpc.newBlockingStub(channel).withDeadlineAfter(10, TimeUnit.SECONDS);
    var answer = stub.next(NextRequest.newBuilder().setKeyspace(keyspace).build());
    return answer.getIdsCount() > 0 ? answer.getIds(0) : answer.getTextIds(0);
  }

  private static void shareBuffer(Channel channel, String keyspace, int calls, int threadCount)
      throws InterruptedException {
    var ids = new IdBuffer(channel, keyspace, 1_000);
    Runnable work = () -> repeat(calls, () -> System.out.println(ids.next()));
    var threads = Stream.generate(() -> new Thread(work)).limit(threadCount).toList();
    threads.forEach(Thread::start);
    for (var thread : threads) {
      thread.join();
    }
  }

  private static void repeat(int calls, Runnable action) {
    try {
      for (int left = calls; left > 0; left--) {
        action.run();
      }
    } catch (StatusRuntimeException error) {
      var trailers = error.getTrailers();
      fail(error.getMessage() + " (" + (trailers == null ? null : trailers.get(REASON)) + ")");
    }
  }

  private static void fail(String message) {
    System.err.println(message);
    System.exit(1);
  }
}
