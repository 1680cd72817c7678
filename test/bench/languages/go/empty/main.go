// A grpc-go server whose Next does no work. It prints its address.
package main

import (
	"context"
	"fmt"
	"log"
	"net"

	"google.golang.org/grpc"

	idmintv1 "example/idmint/v1"
)

type empty struct {
	idmintv1.UnimplementedIdServiceServer
}

var answer = &idmintv1.NextResponse{Ids: []int64{1}}

func (empty) Next(context.Context, *idmintv1.NextRequest) (*idmintv1.NextResponse, error) {
	return answer, nil
}

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	server := grpc.NewServer()
	idmintv1.RegisterIdServiceServer(server, empty{})
	fmt.Println(listener.Addr())
	log.Fatal(server.Serve(listener))
}
