package routing

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

var echo = rpc.Method[string, string]{Name: "echo"}

// rig is a node, and peers that have its token but write their own frames.
type rig struct {
	*Overlay
	t       *testing.T
	network *memnet.Network
	logged  bytes.Buffer
}

func onARig(t *testing.T, f func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, network: memnet.New()}
		var err error
		r.Overlay, err = New(Config{Token: "token", Network: r.network.Host("node"), Logger: slog.New(slog.NewTextHandler(&r.logged, nil))})
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		echo.Handle(r.rpc, func(_ context.Context, _ peer.ID, s string) (string, error) { return s, nil })
		r.Start()
		f(t, r)
	})
}

func (r *rig) dial(purpose link.Purpose) (*link.Conn, peer.ID) {
	r.t.Helper()
	e, err := link.New(link.Config{Token: "token", Network: r.network.Host("peer")})
	if err != nil {
		r.t.Fatal(err)
	}
	conn, err := e.Dial(r.t.Context(), r.id, []string{r.Addr()}, purpose)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { conn.Close() })
	synctest.Wait()
	return conn, e.ID()
}

// say writes frames. The node may hang up in the middle of them.
func say(conn *link.Conn, b *batch) {
	_ = errors.Join(b.writeTo(conn), conn.Flush())
	synctest.Wait()
}

func parts(data []byte) []buffer.Slice { return []buffer.Slice{{Bytes: data}} }

// announce is a frame's header alone.
func announce(kind frameKind, size uint32) *batch {
	return &batch{Writer: binary.LittleEndian.AppendUint32([]byte{byte(kind)}, size)}
}

// refuses demands that the node hangs up at once, says why, and goes on serving.
func (r *rig) refuses(conn *link.Conn, why string) {
	r.t.Helper()
	began := time.Now()
	_, _ = io.Copy(io.Discard, conn)
	if took := time.Since(began); took > 0 {
		r.t.Errorf("the link lasted for %v", took)
	}
	r.warns(why)
}

func (r *rig) warns(why string) {
	r.t.Helper()
	synctest.Wait()
	if log := r.logged.String(); !strings.Contains(log, why) {
		r.t.Errorf("the log lacks %q:\n%s", why, log)
	}
	answer, err := echo.CallFromOutside("up", func(request []byte) ([]byte, error) {
		return Ask(r.t.Context(), link.Config{Token: "token", Network: r.network.Host("asker")}, r.Addr(), request)
	})
	if answer != "up" {
		r.t.Errorf("the node answers %q (%v)", answer, err)
	}
}

func TestABadFrameEndsItsLink(t *testing.T) {
	for why, tc := range map[string]struct {
		purpose link.Purpose
		frames  *batch
	}{
		"4294967295 bytes, and the limit for kind 3":    {link.Member, announce(frameRoutes, 1<<32-1)},
		"1048576 bytes, and the limit for kind 7":       {link.Member, announce(frameChunk, 1<<20)},
		"2000 bytes, and the limit for kind 1 is 1024":  {link.Member, announce(framePing, 2000)},
		"there is no kind 99":                           {link.Member, announce(99, 1)},
		"malformed frame (kind 8, 0 bytes)":             {link.Member, announce(frameAck, 0)},
		"malformed frame (kind 4, 2 bytes)":             {link.Member, &batch{Writer: append(announce(frameRefund, 2).Writer, 0, 1)}},
		"16777216 bytes, and the limit for kind 10":     {link.Query, announce(frameAsk, maxFrameBytes)},
		"16777216 bytes, in a frame of kind 11, not 10": {link.Query, announce(frameAnswer, maxFrameBytes)},
	} {
		t.Run(why, func(t *testing.T) {
			onARig(t, func(_ *testing.T, r *rig) {
				conn, _ := r.dial(tc.purpose)
				say(conn, tc.frames)
				r.refuses(conn, why)
			})
		})
	}
}

func TestAnOversizedMessageEndsItsFlow(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		conn, id := r.dial(link.Member)
		var b batch
		b.chunk(envelope{from: id, to: r.id}, flow.Chunk{}, parts(binary.AppendUvarint([]byte{0, 0, 1}, 1<<40)))
		say(conn, &b)
		r.warns("a message announces 1099511627776 bytes")
		if endings := r.Survey().Endings; len(endings) != 1 || endings[0] != (Ending{Peer: id}) {
			t.Errorf("the endings are %v", endings)
		}
	})
}

func TestARelayHoldsANeighbourToItsCredit(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		_, deaf := r.dial(link.Member)
		conn, id := r.dial(link.Member)
		var b batch
		data := parts(make([]byte, flow.MaxChunk))
		for range 2 * relayPoolBytes / flow.MaxChunk {
			b.chunk(envelope{from: id, to: deaf}, flow.Chunk{}, data)
		}
		say(conn, &b)
		r.refuses(conn, errOverdrawn.Error())
		if held := r.RelayedBytes(); held > relayPoolBytes+linkCreditBytes+chunkFrameBytes {
			t.Errorf("the relay holds %d bytes", held)
		}
	})
}

func TestFaultsAreLoggedSparingly(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		for range 3 * violationBurst {
			conn, _ := r.dial(link.Member)
			say(conn, announce(0, 0))
		}
		if lines := strings.Count(r.logged.String(), "\n"); lines != violationBurst {
			t.Errorf("it logged %d lines, want %d", lines, violationBurst)
		}
	})
}

func TestIdleAskersAreSentAway(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		mute, _ := r.dial(link.Query)
		lingering, _ := r.dial(link.Query)
		say(lingering, announce(frameAsk, 0))
		began := time.Now()
		var wg sync.WaitGroup
		for _, conn := range []*link.Conn{mute, lingering} {
			wg.Go(func() { _, _ = io.Copy(io.Discard, conn) })
		}
		if wg.Wait(); time.Since(began) != askerTimeout {
			t.Errorf("they stayed for %v", time.Since(began))
		}

		oldest, _ := r.dial(link.Query)
		for r.logged.Len() == 0 {
			r.askers.Add(func() {})
		}
		r.refuses(oldest, "too many askers")
	})
}
