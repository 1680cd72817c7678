// For each line of input, prints the next ID of a buffer of two, or "error".
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"example/idbuffer"
	idmintv1 "example/idmint/v1"
)

func main() {
	connection, err := grpc.NewClient(os.Args[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		log.Fatal(err)
	}
	ids := idbuffer.New(idmintv1.NewIdServiceClient(connection), os.Args[2], 2)
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if id, err := ids.Next(context.Background()); err != nil {
			fmt.Println("error")
		} else {
			fmt.Println(id)
		}
	}
}
