import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.StatusRuntimeException;
import java.util.Scanner;

/** For each line of input, prints the next ID of a buffer of two, or "error". */
public class OnDemand {
  public static void main(String[] args) {
    var ids = new IdBuffer(Grpc.newChannelBuilder(args[0], InsecureChannelCredentials.create()).build(), args[1], 2);
    for (var lines = new Scanner(System.in); lines.hasNextLine(); lines.nextLine()) {
      try {
        System.out.println(ids.next());
      } catch (StatusRuntimeException error) {
        System.out.println("error");
      }
    }
  }
}
