// Prints IDs: ./example TARGET KEYSPACE CALLS [GOROUTINES]
//
// Each ID takes one call. With GOROUTINES, that many share a buffer instead, and each prints CALLS IDs.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"example/idbuffer"
	idmintv1 "example/idmint/v1"
)

func main() {
	if len(os.Args) != 4 && len(os.Args) != 5 {
		log.Fatal("usage: ./example TARGET KEYSPACE CALLS [GOROUTINES]")
	}
	target, keyspace, calls := os.Args[1], os.Args[2], must(strconv.Atoi(os.Args[3]))
	serviceConfig := must(os.ReadFile("../service-config.json"))

	// One connection serves the whole process.
	connection := must(grpc.NewClient(target,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(string(serviceConfig))))
	defer connection.Close()
	client := idmintv1.NewIdServiceClient(connection)

	if len(os.Args) == 5 {
		shareBuffer(client, keyspace, calls, must(strconv.Atoi(os.Args[4])))
	} else {
		callForEach(client, keyspace, calls)
	}
}

func shareBuffer(client idmintv1.IdServiceClient, keyspace string, calls, goroutines int) {
	ids := idbuffer.New(client, keyspace, 1_000)
	var group sync.WaitGroup
	for range goroutines {
		group.Go(func() {
			for range calls {
				fmt.Println(must(ids.Next(context.Background())))
			}
		})
	}
	group.Wait()
}

func callForEach(client idmintv1.IdServiceClient, keyspace string, calls int) {
	for range calls {
		var trailer metadata.MD
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		answer, err := client.Next(ctx, &idmintv1.NextRequest{Keyspace: keyspace}, grpc.Trailer(&trailer))
		cancel()
		switch {
		case err != nil:
			log.Fatal(err, " ", trailer.Get("idmint-reason"))
		case len(answer.Ids) > 0:
			fmt.Println(answer.Ids[0])
		default:
			fmt.Println(answer.TextIds[0])
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
