//go:build linux

// Program is what bench/shared runs. The first process measures, and the other is the home of half the pages.
package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/bench/internal/rig"
	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/shared"
)

const (
	pages, pageLen = 512, 512
	rounds         = 5
	echo           = vnode.ID(0)
)

func main() { phoenix.Main(phoenix.Program{First: measure, Others: answer}) }

// open returns the array with its space, and another space for plain messages. The cache is
// too small for a half of the pages, so going through those in turn faults every time.
func open(ctx context.Context, node *phoenix.Node) (_ *shared.Array[int64], homes, plain *vnode.Space, err error) {
	if homes, err = node.Space("array"); err != nil {
		return nil, nil, nil, err
	}
	if plain, err = node.Space("plain"); err != nil {
		return nil, nil, nil, err
	}
	array, err := shared.Open[int64](ctx, homes, shared.Options{Len: pages * pageLen, PageLen: pageLen, CacheBytes: 256 << 10})
	return array, homes, plain, err
}

func answer(ctx context.Context, node *phoenix.Node) error {
	_, _, plain, err := open(ctx, node)
	if err == nil {
		err = plain.Assume(ctx, vnode.Of(echo))
	}
	for page := make([]byte, 8*pageLen); err == nil; {
		var msg vnode.Message
		if msg, err = plain.Recv(ctx, 0); err == nil {
			err = plain.Send(ctx, msg.From, 0, page)
		}
	}
	return err
}

type access struct {
	name string
	do   func(i int) error
}

func measure(ctx context.Context, node *phoenix.Node) error {
	array, homes, plain, err := open(ctx, node)
	if err != nil {
		return err
	}
	for homes.Held().Len() != pages/2 && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	own, far := slices.Collect(homes.Held().All()), slices.Collect(vnode.Range(0, pages).Subtract(homes.Held()).All())
	if err := array.Write(ctx, 0, slices.Repeat([]int64{1}, array.Len())); err != nil { // a page of zeros travels without data
		return err
	}
	var mu sync.Mutex
	value, buf := []int64{0}, make([]byte, 8*pageLen)
	read := func(among []vnode.ID) func(int) error {
		return func(i int) error { return array.Read(ctx, int(among[i%len(among)])*pageLen, value) }
	}
	update := func(among []vnode.ID) func(int) error {
		return func(i int) error {
			return array.Update(ctx, int(among[i%len(among)])*pageLen, 1, func(v []int64) { v[0]++ })
		}
	}
	return errors.Join(
		compare(1_000_000,
			access{"an addition under a mutex", func(int) error { mu.Lock(); value[0]++; mu.Unlock(); return nil }},
			access{"Update, of a page that it owns", update(far[:1])},
			access{"Read, of a page that it owns", read(far[:1])},
			access{"Read, of a reader's copy", read(far[1:2])}),
		compare(5_000,
			access{"Send, and Recv of 4 KiB", func(int) error {
				if err := plain.Send(ctx, echo, 0, nil); err != nil {
					return err
				}
				_, err := plain.RecvInto(ctx, vnode.Match{}, buf)
				return err
			}},
			access{"read fault, own home", read(own)},
			access{"read fault, other home", read(far)},
			access{"write fault, other home", update(far)}))
}

// compare times the accesses in turn, and gives their ratios to the first.
func compare(repeats int, accesses ...access) error {
	nanos := make([][]float64, len(accesses))
	for range rounds {
		for k, a := range accesses {
			began := time.Now()
			for i := range repeats {
				if err := a.do(i); err != nil {
					return err
				}
			}
			nanos[k] = append(nanos[k], float64(time.Since(began))/float64(repeats))
		}
	}
	for k, a := range accesses {
		median := rig.Median(nanos[k])
		fmt.Printf("%-32s %7.0f ns (%.0f to %.0f)  %.1f ×\n", a.name, median, slices.Min(nanos[k]), slices.Max(nanos[k]), median/rig.Median(nanos[0]))
	}
	return nil
}
