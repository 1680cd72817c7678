// Package idbuffer hands out IDs that are fetched ahead. Copy it into your application.
//
// They are not in order with other processes' IDs, so strict, scoped and gapless keyspaces are refused.
// They never expire, so a Snowflake ID holds the time when its batch was fetched.
package idbuffer

import (
	"context"
	"fmt"
	"sync"
	"time"

	idmintv1 "example/idmint/v1"
)

// Buffer counts through one batch of IDs while it fetches the next. Goroutines may share it.
type Buffer struct {
	client  idmintv1.IdServiceClient
	request *idmintv1.ReserveRequest
	checked bool // Only fetch uses it, and fetches never overlap.

	mutex  sync.Mutex
	ranges []*idmintv1.Range
	used   int32 // How many IDs of ranges[0] are taken.
	refill *refill
}

// A refill's answer and err may be read once done is closed.
type refill struct {
	done   chan struct{}
	answer *idmintv1.ReserveResponse
	err    error
}

// New makes a buffer that fetches size IDs at a time.
func New(client idmintv1.IdServiceClient, keyspace string, size int32) *Buffer {
	return &Buffer{client: client, request: &idmintv1.ReserveRequest{Keyspace: keyspace, Count: size}}
}

// Next waits only if both batches are used up. It returns an error if the fetch then fails, or if ctx ends.
func (b *Buffer) Next(ctx context.Context) (int64, error) {
	for {
		id, pending := b.take()
		if pending == nil {
			return id, nil
		}
		// Callers wait outside the lock, so that one failure ends the wait of them all.
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-pending.done:
			if pending.err != nil {
				return 0, pending.err
			}
		}
	}
}

// take returns an ID, or else the refill to wait for.
func (b *Buffer) take() (int64, *refill) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.ranges) == 0 {
		if b.refill == nil {
			b.refill = b.reserve()
		}
		select {
		case <-b.refill.done:
			// A fetch that has failed has no ranges. It may have failed long ago, so this caller gets a new one.
			b.ranges, b.refill = b.refill.answer.GetRanges(), b.reserve()
		default:
		}
		if len(b.ranges) == 0 {
			return 0, b.refill
		}
	}
	current := b.ranges[0]
	id := current.First + int64(b.used)*current.Step
	if b.used++; b.used == current.Count {
		b.ranges, b.used = b.ranges[1:], 0
	}
	return id, nil
}

func (b *Buffer) reserve() *refill {
	next := &refill{done: make(chan struct{})}
	go func() {
		defer close(next.done)
		next.answer, next.err = b.fetch()
	}()
	return next
}

func (b *Buffer) fetch() (*idmintv1.ReserveResponse, error) {
	// The fetch serves all callers, so no caller's context may cancel it.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	if keyspace := b.request.Keyspace; !b.checked {
		facts, err := b.client.Discover(ctx, &idmintv1.DiscoverRequest{Keyspace: keyspace})
		if err != nil {
			return nil, err
		}
		if facts.Strict {
			return nil, fmt.Errorf(
				"a buffer would break the strict order of keyspace %q; call Next for each ID", keyspace)
		}
		b.checked = true
	}
	return b.client.Reserve(ctx, b.request)
}
