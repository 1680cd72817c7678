package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func unlessRefused(value string, err error) string {
	var refusal redis.Error
	if errors.As(err, &refusal) {
		return "refused"
	}
	return must(value, err)
}

func main() {
	ctx, keys := context.Background(), os.Args[2:]
	client := redis.NewClient(must(redis.ParseURL(os.Args[1])))
	defer client.Close()
	fmt.Println(must(client.Ping(ctx).Result()))
	for _, key := range keys {
		if errors.Is(client.Get(ctx, key).Err(), redis.Nil) {
			fmt.Println("nothing")
		}
		fmt.Println(client.Incr(ctx, key).Val(), client.IncrBy(ctx, key, 10).Val(), client.Get(ctx, key).Val())

		pipeline := client.Pipeline()
		first, second, last := pipeline.Incr(ctx, key), pipeline.IncrBy(ctx, key, 5), pipeline.Get(ctx, key)
		must(pipeline.Exec(ctx))
		fmt.Println(first.Val(), second.Val(), last.Val())

		transaction := client.TxPipeline()
		first, second, last = transaction.Incr(ctx, key), transaction.Incr(ctx, key), transaction.Get(ctx, key)
		must(transaction.Exec(ctx))
		fmt.Println(first.Val(), second.Val(), last.Val())

		answers, ids := make(chan int64), map[int64]bool{}
		for range 50 {
			go func() { answers <- must(client.Incr(ctx, key).Result()) }()
		}
		for range 50 {
			ids[<-answers] = true
		}
		fmt.Println(len(ids), client.Get(ctx, key).Val())
	}
	fmt.Println(unlessRefused(client.Do(ctx, "NEXT", "default").Text()))
	fmt.Println(unlessRefused(client.Set(ctx, keys[0], 0, 0).Result()))
}
