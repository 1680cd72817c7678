// Prints IDs, one call each: ./example TARGET KEYSPACE CALLS
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	idmintv1 "example/idmint/v1"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: ./example TARGET KEYSPACE CALLS")
	}
	target, keyspace, calls := os.Args[1], os.Args[2], must(strconv.Atoi(os.Args[3]))
	serviceConfig := must(os.ReadFile("../service-config.json"))

	// One connection serves the whole process.
	connection := must(grpc.NewClient(target,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(string(serviceConfig))))
	defer connection.Close()
	ids := idmintv1.NewIdServiceClient(connection)

	for range calls {
		var trailer metadata.MD
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		answer, err := ids.Next(ctx, &idmintv1.NextRequest{Keyspace: keyspace}, grpc.Trailer(&trailer))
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
