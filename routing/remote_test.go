package routing

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

func record(body []byte) *flow.Record {
	var rec flow.Record
	new(flow.Encoder).Encode(&rec, []byte{byte(ChannelSpace)}, nil, nil, buffer.Slice{Bytes: body})
	return &rec
}

// Once the flow is unlocked, the record may be acknowledged, and its memory used again.
func TestASenderLeavesItsRecordAloneOnceItIsQueued(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		_, id := r.dial(link.Member)
		to, rec := r.lockedRemote(id), record(nil)
		r.mu.Lock()
		conn := to.via.conn
		conn.Shareable.Store(true)
		to.sending.Lock()
		go to.sendAndUnlock(rec, nil)
		to.sending.Lock()
		clear(rec.Front.Bytes)
		to.sending.Unlock()
		r.mu.Unlock()
		if synctest.Wait(); conn.Shareable.Load() {
			t.Error("an app's message has not counted as a demand for shared memory")
		}
	})
}

func TestAnOutletKeepsNothingOfAFlowThatHasEnded(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		outlet, body := r.Outlet(peer.ID{1}, nil), make([]byte, 1<<20)
		kept := weak.Make(&body[0])
		outlet.Send(record(body))
		r.Sever(peer.ID{1})
		if runtime.GC(); kept.Value() != nil {
			t.Error("the body is kept")
		}
		runtime.KeepAlive(outlet)
	})
}

// sink is a direct link that always has room.
type sink struct {
	link.Direct
	written int
	sent    func()
}

func (s *sink) Write(b []byte) (int, error) {
	s.written += len(b)
	return len(b), nil
}

func (s *sink) Send([]byte) (bool, error) {
	s.sent()
	return false, nil
}

func TestAPumpEndsAlthoughOthersKeepSending(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		to, out, body := r.lockedRemote(peer.ID{1}), &sink{}, make([]byte, 1<<20)
		n := &neighbour{id: to.id, conn: &link.Conn{Direct: out}}
		n.writer.neighbour = n
		r.mu.Lock()
		r.steer(to, n)
		r.mu.Unlock()
		out.sent = func() {
			to.receiveAck(flow.Ack{Offset: to.out.Sent()})
			if out.written < 10*pumpBytes && to.out.Unsent() < len(body) {
				r.Send(to.id, ChannelJobs, nil, body)
			}
		}
		pump := Pump{Armed: true}
		r.Outlet(to.id, &pump).Send(record(body))
		if pump.Run(); out.written < len(body) || out.written > 2*pumpBytes {
			t.Errorf("the pump has written %d bytes", out.written)
		}
	})
}

// Two nodes that dial each other at once get two links, and the first is soon replaced.
func TestARequestOnALinkThatIsReplacedIsSentAgainAtOnce(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		e, err := link.New(link.Config{Token: "token", Network: r.network.Host("peer")})
		if err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		for i := range 2 {
			conn, err := e.Dial(t.Context(), r.id, []string{r.Addr()}, link.Member)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close()
			if i == 0 {
				go func() { _, _ = r.Ping(t.Context(), e.ID()) }() // it gets no answer
			}
			for frames, kind := newFrameReader(conn), frameKind(0); kind != frameDatagram; {
				if kind, _, err = frames.next(); err != nil {
					t.Fatal(err)
				}
			}
		}
		if took := time.Since(began); took > 0 {
			t.Errorf("the second link has carried the request after %v", took)
		}
	})
}
