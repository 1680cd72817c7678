import com.google.common.util.concurrent.Futures;
import io.grpc.Channel;
import io.grpc.Context;
import io.grpc.Status;
import io.idmint.v1.DiscoverRequest;
import io.idmint.v1.IdServiceGrpc;
import io.idmint.v1.Range;
import io.idmint.v1.ReserveRequest;
import io.idmint.v1.ReserveResponse;
import java.util.ArrayDeque;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;

/**
 * Counts through one batch of IDs while it fetches the next. Threads may share it. Copy this file into your
 * application.
 *
 * <p>The IDs are not in order with other processes' IDs, so strict, scoped and gapless keyspaces are refused. They
 * never expire, so a Snowflake ID holds the time when its batch was fetched.
 */
public final class IdBuffer {
  private final IdServiceGrpc.IdServiceFutureStub stub;
  private final ReserveRequest request;
  private final ArrayDeque<Range> ranges = new ArrayDeque<>();
  /** How many IDs of the first range are taken. */
  private int used;
  private volatile boolean checked;
  private Future<ReserveResponse> refill = Futures.immediateFuture(ReserveResponse.getDefaultInstance());

  /** It fetches {@code size} IDs at a time. */
  public IdBuffer(Channel channel, String keyspace, int size) {
    stub = IdServiceGrpc.newFutureStub(channel);
    request = ReserveRequest.newBuilder().setKeyspace(keyspace).setCount(size).build();
  }

  /** Waits only if both batches are used up. Throws StatusRuntimeException if the fetch then fails. */
  public long next() {
    while (true) {
      Future<ReserveResponse> pending;
      synchronized (this) {
        if (ranges.isEmpty() && refill.isDone()) {
          restock();
        }
        if (!ranges.isEmpty()) {
          return take();
        }
        pending = refill;
      }
      // Callers wait outside the lock, so that one failure ends the wait of them all.
      try {
        pending.get();
      } catch (ExecutionException error) {
        throw Status.fromThrowable(error).asRuntimeException(Status.trailersFromThrowable(error));
      } catch (InterruptedException error) {
        Thread.currentThread().interrupt();
        throw Status.CANCELLED.withCause(error).asRuntimeException();
      }
    }
  }

  private long take() {
    Range current = ranges.peek();
    long id = current.getFirst() + used * current.getStep();
    if (++used == current.getCount()) {
      ranges.remove();
      used = 0;
    }
    return id;
  }

  private void restock() {
    var finished = refill;
    // The fetch serves all callers, so no caller's context may cancel it.
    Context.ROOT.run(() -> refill = fetch(stub.withDeadlineAfter(10, TimeUnit.SECONDS)));
    try {
      ranges.addAll(Futures.getDone(finished).getRangesList());
    } catch (ExecutionException outdated) {
      // It may have failed long ago, so the caller waits for the new fetch.
    }
  }

  private Future<ReserveResponse> fetch(IdServiceGrpc.IdServiceFutureStub timed) {
    if (checked) {
      return timed.reserve(request);
    }
    var discovery = timed.discover(DiscoverRequest.newBuilder().setKeyspace(request.getKeyspace()).build());
    return Futures.transformAsync(discovery, facts -> {
      if (facts.getStrict()) {
        var why = "a buffer would break the strict order of keyspace \"%s\"; call Next for each ID";
        throw Status.INVALID_ARGUMENT.withDescription(why.formatted(request.getKeyspace())).asRuntimeException();
      }
      checked = true;
      return timed.reserve(request);
    }, Runnable::run);
  }
}
