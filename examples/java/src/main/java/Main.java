import com.google.gson.Gson;
import com.google.gson.reflect.TypeToken;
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

/** Prints IDs, one call each. */
public class Main {
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("idmint-reason", Metadata.ASCII_STRING_MARSHALLER);

  public static void main(String[] args) throws IOException {
    if (args.length != 3) {
      fail("usage: java -cp 'target/classes:target/dependency/*' Main TARGET KEYSPACE CALLS");
    }
    var json = Files.readString(Path.of("../service-config.json"));
    var serviceConfig = new Gson().fromJson(json, new TypeToken<Map<String, Object>>() {});

    // One channel serves the whole process.
    var channel =
        Grpc.newChannelBuilder(args[0], InsecureChannelCredentials.create())
            .defaultServiceConfig(serviceConfig)
            .build();
    var ids = IdServiceGrpc.newBlockingStub(channel);
    var request = NextRequest.newBuilder().setKeyspace(args[1]).build();

    try {
      for (int left = Integer.parseInt(args[2]); left > 0; left--) {
        var answer = ids.withDeadlineAfter(10, TimeUnit.SECONDS).next(request);
        System.out.println(answer.getIdsCount() > 0 ? answer.getIds(0) : answer.getTextIds(0));
      }
    } catch (StatusRuntimeException error) {
      var trailers = error.getTrailers();
      fail(error.getMessage() + " (" + (trailers == null ? null : trailers.get(REASON)) + ")");
    } finally {
      channel.shutdown();
    }
  }

  private static void fail(String message) {
    System.err.println(message);
    System.exit(1);
  }
}
