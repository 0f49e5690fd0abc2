package routing_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	talkersPerNode = 2
	talkMessages   = 3000
)

// talker uses a node as an app does: it pumps its large messages, and polls while it waits.
// It talks with the one of the same number on the other node.
type talker struct {
	number   byte
	received atomic.Uint64
	arrival  chan struct{}
}

// stressBody is mostly bodyOf, and at times more than a ring or a window holds.
func stressBody(n uint64) []byte {
	if n%250 == 249 {
		return noise
	}
	return bodyOf(n)
}

func (k *talker) receive(t *testing.T, head, body []byte) {
	if n, want := binary.LittleEndian.Uint64(head), k.received.Load(); n != want || !bytes.Equal(body, stressBody(n)) {
		t.Errorf("message %d arrived, damaged or in place of %d", n, want)
	}
	buffer.Put(body)
	k.received.Add(1)
	cond.Offer(k.arrival, struct{}{})
}

func (k *talker) talk(ctx context.Context, o *routing.Overlay, to peer.ID) {
	var pump routing.Pump
	var encoder flow.Encoder
	outlet, rec := o.Outlet(to, &pump), flow.Record{Order: flow.InOrder(uint64(k.number))}
	for n := range uint64(talkMessages) {
		body := buffer.Share(buffer.Clone(stressBody(n)))
		encoder.Encode(&rec, []byte{byte(routing.ChannelSpace), k.number}, binary.LittleEndian.AppendUint64(nil, n), nil, buffer.Slice{Bytes: body.Bytes, Owner: body})
		pump = routing.Pump{Armed: true}
		outlet.Send(&rec)
		body.Release()
		pump.Run()
		if n%100 < 40 { // a burst
			continue
		}
		for answered := func() bool { return k.received.Load() > n || ctx.Err() != nil }; !answered(); {
			o.Wait(answered, func() {
				select {
				case <-k.arrival:
				case <-ctx.Done():
				}
			})
		}
	}
}

// The nodes have no ticks, and a link ends only after progress. So a lost wake-up stops the test.
func TestTalkOutlivesDirectLinksThatBreakOrAreReplaced(t *testing.T) {
	for _, kind := range []string{"shm", "tcp"} {
		t.Run(kind, func(t *testing.T) {
			var nodes [2]*routing.Overlay
			var talkers [2][talkersPerNode]talker
			for i := range nodes {
				o, err := routing.New(routing.Config{Listen: "127.0.0.1:0", Token: clustertest.Token, Links: []string{kind}})
				if err != nil {
					t.Fatal(err)
				}
				defer o.Close()
				for j := range talkers[i] {
					talkers[i][j].number, talkers[i][j].arrival = byte(j), make(chan struct{}, 1)
				}
				o.Handle(routing.ChannelSpace, routing.Handler{Receive: func(_ peer.ID, head, body []byte) {
					talkers[i][head[0]].receive(t, head[1:], body)
				}})
				o.StartWithoutTicks()
				nodes[i] = o
			}

			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var talking, breaking sync.WaitGroup
			for i, o := range nodes {
				for j := range talkers[i] {
					talking.Go(func() { talkers[i][j].talk(ctx, o, nodes[1-i].ID()) })
				}
			}
			breaking.Go(func() { disturb(ctx, nodes, &talkers[0][0].received) })
			talking.Wait()
			for i, o := range nodes {
				if err := o.Flush(ctx); err != nil {
					t.Error(err)
				}
				for j := range talkers[1-i] {
					if got := talkers[1-i][j].received.Load(); got != talkMessages {
						t.Errorf("%d of %d messages arrived", got, talkMessages)
					}
				}
			}
			cancel()
			breaking.Wait()
		})
	}
}

// disturb breaks or replaces the nodes' link whenever progress has risen enough, and dials when they have none.
func disturb(ctx context.Context, nodes [2]*routing.Overlay, progress *atomic.Uint64) {
	rng := rand.New(rand.NewPCG(1, 0))
	for next := uint64(0); cond.Sleep(ctx, 100*time.Microsecond) == nil; {
		i := rng.IntN(2)
		from, to := nodes[i], nodes[1-i]
		if _, linked := from.Route(to.ID()); linked && progress.Load() < next {
			continue
		}
		if rng.IntN(2) == 0 {
			from.BreakLink(to)
		}
		from.Redial(to)
		next = progress.Load() + 1 + rng.Uint64N(50)
	}
}
