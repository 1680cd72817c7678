// Prints IDs a second: callers buffer|unary|redis TARGET GOROUTINES WARM_UP_SECONDS SECONDS SIZE
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"example/idbuffer"
	idmintv1 "example/idmint/v1"
)

func main() {
	way, target, goroutines := os.Args[1], os.Args[2], must(strconv.Atoi(os.Args[3]))
	next := connect(way, target, goroutines, must(strconv.Atoi(os.Args[6])))
	rate(next, goroutines, os.Args[4])
	fmt.Println(rate(next, goroutines, os.Args[5]))
}

func connect(way, target string, goroutines, size int) func() int64 {
	ctx := context.Background()
	if way == "redis" {
		options := must(redis.ParseURL(target))
		options.PoolSize = goroutines
		client := redis.NewClient(options)
		return func() int64 { return must(client.Incr(ctx, "bench").Result()) }
	}
	connection := must(grpc.NewClient(target, grpc.WithTransportCredentials(insecure.NewCredentials())))
	client := idmintv1.NewIdServiceClient(connection)
	if way == "buffer" {
		ids := idbuffer.New(client, "bench", int32(size))
		return func() int64 { return must(ids.Next(ctx)) }
	}
	request := &idmintv1.NextRequest{Keyspace: "bench"}
	return func() int64 { return must(client.Next(ctx, request)).Ids[0] }
}

func rate(next func() int64, goroutines int, seconds string) float64 {
	var over atomic.Bool
	var total atomic.Int64
	var group sync.WaitGroup
	began := time.Now()
	for range goroutines {
		group.Go(func() {
			calls := int64(0)
			for ; !over.Load(); calls++ {
				next()
			}
			total.Add(calls)
		})
	}
	time.Sleep(must(time.ParseDuration(seconds + "s")))
	over.Store(true)
	group.Wait()
	return float64(total.Load()) / time.Since(began).Seconds()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
