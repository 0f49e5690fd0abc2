package phoenix_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/phoenix"
	"github.com/phx-grid/phx/vnode"
)

// These tests use the machine's own links, on which senders and receivers stand in
// for a link's goroutines. The network in memory has no such links.

func overEachLink(t *testing.T, f func(t *testing.T, ctx context.Context, a, b *vnode.Space)) {
	for _, kind := range []string{"shm", "tcp"} {
		t.Run(kind, func(t *testing.T) { overLink(t, kind, f) })
	}
}

func overLink(t *testing.T, kind string, f func(t *testing.T, ctx context.Context, a, b *vnode.Space)) {
	a, b := linkedSpaces(t, kind)
	f(t, patient(t), a, b)
}

func linkedSpaces(t testing.TB, kind string) (a, b *vnode.Space) {
	if kind == "shm" && runtime.GOOS != "linux" {
		t.Skip("shared memory is for Linux")
	}
	cfg := phoenix.Config{Links: []string{kind}}
	first := start(t, cfg)
	a, err := first.Space("test")
	check(t, err)
	b, err = start(t, cfg, first).Space("test")
	check(t, err)
	return a, b
}

// One goroutine plays both ends, so this is the processor's time alone, with no wait for another core.
func BenchmarkMessage(b *testing.B) {
	from, to := linkedSpaces(b, "shm")
	ctx, buf, match := b.Context(), make([]byte, 8), vnode.Match{Tags: []int{0}}
	for b.Loop() {
		if err := from.Send(ctx, to.Self(), 0, buf); err != nil {
			b.Fatal(err)
		}
		if _, err := to.RecvInto(ctx, match, buf); err != nil {
			b.Fatal(err)
		}
		from, to = to, from
	}
}

// Many goroutines send bursts and bulk both ways, and receive in every manner. What
// Recv has returned must stay as it is while the buffers around it are used again.
func TestMessagesKeepTheirOrderAndTheirBytes(t *testing.T) {
	const tags, count = 3, 1500
	noise := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	stream := func(tag int) (messages [][]byte) {
		for rng := rand.New(rand.NewPCG(uint64(tag), 0)); len(messages) < count; {
			size := rng.IntN(1 << rng.IntN(13))
			if tag > 0 && rng.IntN(60) == 0 {
				size = rng.IntN(2 << 20)
			}
			messages = append(messages, noise[rng.IntN(1<<20):][:size])
		}
		return messages
	}
	overEachLink(t, func(t *testing.T, ctx context.Context, a, b *vnode.Space) {
		var all sync.WaitGroup
		for _, ends := range [][2]*vnode.Space{{a, b}, {b, a}} {
			for tag := range tags {
				want := stream(tag)
				all.Go(func() {
					for _, data := range want {
						if err := ends[0].Send(ctx, ends[1].Self(), tag, data); err != nil {
							t.Error(err)
							return
						}
					}
				})
				all.Go(func() {
					if err := expect(ctx, ends[1], tag, want); err != nil {
						t.Error(err)
					}
				})
			}
		}
		all.Wait()
	})
}

func expect(ctx context.Context, s *vnode.Space, tag int, want [][]byte) error {
	match, buf, kept := vnode.Match{Tags: []int{tag}}, make([]byte, 1<<20), map[int][]byte{}
	for i := range want {
		var m vnode.Message
		var err error
		switch i % 4 {
		case 0:
			m, err = s.Recv(ctx, tag)
		case 1:
			for ok := false; !ok && err == nil && ctx.Err() == nil; runtime.Gosched() {
				m, ok, err = s.TryRecv(match)
			}
		default:
			m, err = s.RecvInto(ctx, match, buf)
		}
		if err != nil || !bytes.Equal(m.Data, want[i]) {
			return fmt.Errorf("message %d of tag %d has %d bytes, want %d others (%w)", i, tag, len(m.Data), len(want[i]), err)
		}
		if i%4 < 2 || len(m.Data) > len(buf) {
			kept[i] = m.Data
		} else if len(m.Data) > 0 && &m.Data[0] != &buf[0] {
			return fmt.Errorf("message %d of tag %d is not in the buffer", i, tag)
		}
	}
	for i, data := range kept {
		if !bytes.Equal(data, want[i]) {
			return fmt.Errorf("message %d of tag %d has changed since it was received", i, tag)
		}
	}
	return nil
}

// The sender makes no further call that could push the burst's end out.
func TestTheEndOfABurstArrivesByItself(t *testing.T) {
	overEachLink(t, func(t *testing.T, ctx context.Context, a, b *vnode.Space) {
		for range 100 {
			check(t, a.Send(ctx, b.Self(), 0, nil))
		}
		for range 100 {
			_, err := b.Recv(ctx, 0)
			check(t, err)
		}
	})
}

// A long message that has begun to arrive in a receive's buffer must not write there once the call has returned.
func TestACancelledReceiveGetsItsBufferBack(t *testing.T) {
	want := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	overEachLink(t, func(t *testing.T, ctx context.Context, a, b *vnode.Space) {
		buf := make([]byte, len(want))
		for round := range 30 {
			var sending sync.WaitGroup
			sending.Go(func() { check(t, a.Send(ctx, b.Self(), 0, want)) })
			brief, cancel := context.WithTimeout(ctx, time.Duration(round)*200*time.Microsecond)
			m, err := b.RecvInto(brief, vnode.Match{}, buf)
			if cancel(); err != nil {
				clear(buf)
				m, err = b.Recv(ctx, 0)
				if slices.Max(buf) != 0 {
					t.Fatal("the buffer was written to after its call had returned")
				}
			}
			if sending.Wait(); err != nil || !bytes.Equal(m.Data, want) {
				t.Fatalf("round %d: %d bytes came, or other ones (%v)", round, len(m.Data), err)
			}
		}
	})
}

// The receiver makes no further call that could end its lease of the link.
func TestALinkIsReadAfterItsReceiverHasTurnedAway(t *testing.T) {
	overEachLink(t, func(t *testing.T, ctx context.Context, a, b *vnode.Space) {
		for range 20 {
			roundTrips(t, ctx, a, b)()
			check(t, b.Send(ctx, a.Self(), 1, make([]byte, 4<<20)))
			check(t, b.Flush(ctx))
			_, err := a.Recv(ctx, 1)
			check(t, err)
		}
	})
}

// roundTrips returns a function that makes a hundred.
func roundTrips(t *testing.T, ctx context.Context, a, b *vnode.Space) func() {
	buf := make([]byte, 64)
	return func() {
		for range 100 {
			for _, ends := range [...][2]*vnode.Space{{a, b}, {b, a}} {
				check(t, ends[0].Send(ctx, ends[1].Self(), 0, buf))
				_, err := ends[1].RecvInto(ctx, vnode.Match{Tags: []int{0}}, buf)
				check(t, err)
			}
		}
	}
}

// TLS allocates for each read of its socket, so this holds for shared memory only.
func TestASmallMessageAllocatesNothing(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes pools drop what they are given")
	}
	overLink(t, "shm", func(t *testing.T, ctx context.Context, a, b *vnode.Space) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // AllocsPerRun would, and that empties the pools
		trips := roundTrips(t, ctx, a, b)
		for range 200 { // until the pools hold what a batch of receipts gives back
			trips()
		}
		// The nodes' ticks allocate a little, which the average rounds away.
		if allocs := testing.AllocsPerRun(500, trips); allocs >= 2 {
			t.Errorf("200 messages took %v allocations", allocs)
		}
	})
}

// A Recv reads the link itself, but only as far as it needs. What is behind that,
// such as a fence, must not have to wait until the app gets there.
func TestALinkDoesNotWaitForASlowReceiver(t *testing.T) {
	overEachLink(t, func(t *testing.T, ctx context.Context, a, b *vnode.Space) {
		const quick, slow = 1000, 5000
		var read atomic.Int64
		ctx, stop := context.WithCancel(ctx)
		var receiver sync.WaitGroup
		defer receiver.Wait()
		defer stop()
		receiver.Go(func() {
			for _, err := b.Recv(ctx, 0); err == nil; _, err = b.Recv(ctx, 0) {
				if read.Add(1) > quick {
					work(500 * time.Microsecond)
				}
			}
		})
		for range quick + slow {
			check(t, a.Send(ctx, b.Self(), 0, []byte("12345678")))
			work(80 * time.Microsecond) // so that each has a frame of its own
		}
		sent := read.Load()
		check(t, a.Flush(ctx))
		if unread := quick + slow - sent; unread > slow/2 && read.Load() == quick+slow {
			t.Errorf("the flush waited for the app to read %d messages", unread)
		}
	})
}

func work(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
	}
}
