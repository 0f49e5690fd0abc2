package routing

import (
	"bytes"
	"context"
	"reflect"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/dsdv"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Identities are random, so in a fuzzer's input these stand for them.
var (
	theNode = peer.ID([]byte("the node itself."))
	thePeer = peer.ID([]byte("the faulty peer."))
)

// sampleDatagrams returns what overlays ask each other about paths.
func sampleDatagrams() (samples [][]byte) {
	e := rpc.New(thePeer, rpc.Network{SendDatagram: func(_ peer.ID, data []byte) bool {
		samples = append(samples, data)
		return true
	}})
	e.Close() // so that no call waits
	callMe.Send(e, theNode, link.Contact{Addrs: []string{"127.0.0.1:1"}})
	shareLink.Send(e, theNode, rpc.None{})
	punch.Send(e, theNode, punchOffer{[]string{"127.0.0.1:1"}, true})
	_, _ = listNeighbours.Call(context.Background(), e, theNode, rpc.None{})
	_, _ = reach.Call(context.Background(), e, theNode, reachRequest{peer.ID{1}, time.Second})
	_, _ = trace.Call(context.Background(), e, theNode, traceRequest{To: thePeer})
	return samples
}

var sampleRoutes = dsdv.Message{
	Updates:  []dsdv.Update{{Dest: thePeer, Seq: 1}, {Dest: peer.ID{1}, Seq: 2, Hops: 1, RTT: time.Millisecond}},
	Requests: []dsdv.Request{{Dest: theNode, Seq: 2}},
}

// FuzzFrames has a neighbour say anything to a running node. The node must still
// serve, and have all its relay memory back once the neighbour has gone.
func FuzzFrames(f *testing.F) {
	add := func(build func(*batch)) {
		var b batch
		var frames bytes.Buffer
		build(&b)
		_ = b.writeTo(&frames) // a buffer takes all
		f.Add(frames.Bytes())
	}
	direct := envelope{from: thePeer, to: theNode}
	add(func(b *batch) {
		b.number(frameBackbone, 1)
		b.routes(sampleRoutes)
		b.chunk(envelope{from: thePeer, to: peer.ID{1}}, flow.Chunk{}, nil)
		b.number(framePing, 1)
		b.number(framePong, 1)
	})
	add(func(b *batch) {
		b.chunk(direct, flow.Chunk{Round: 1, Prompt: true}, parts([]byte("\x02\x00\x01h")))
		b.begin(frameBareChunk)
		b.end(parts([]byte("\x00\x00\x02\x80\x10\x01h\x00\x00\x00\x01b"))...)
		b.ack(direct, flow.Ack{Offset: 1, Gap: 1})
		b.transit(transit{kind: frameDatagram, envelope: direct})
		b.goodbye(goodbye{id: thePeer, died: true}, time.Millisecond)
		b.goodbye(goodbye{id: thePeer}, time.Millisecond)
	})
	for _, s := range sampleDatagrams() {
		add(func(b *batch) { b.transit(transit{kind: frameDatagram, envelope: direct, contents: s}) })
	}
	f.Fuzz(func(t *testing.T, frames []byte) {
		onARig(t, func(t *testing.T, r *rig) {
			conn, id := r.dial(link.Member)
			r.Send(id, ChannelSpace, nil, []byte("something to acknowledge"))
			say(conn, &batch{Writer: bytes.ReplaceAll(bytes.ReplaceAll(frames, theNode[:], r.id[:]), thePeer[:], id[:])})
			time.Sleep(time.Second)
			conn.Close()
			r.warns("")
			r.mu.Lock()
			defer r.mu.Unlock()
			if len(r.neighbours) > 0 || r.poolFree != relayPoolBytes {
				t.Errorf("%d links are left, and %d bytes of the pool", len(r.neighbours), r.poolFree)
			}
		})
	})
}

// comesBack demands that what decodes is the same after another trip.
func comesBack(t *testing.T, data []byte, decode func(*wire.Reader) dsdv.Message, encode func(dsdv.Message) []byte) {
	r := wire.NewReader(data)
	first := decode(r)
	if r.Done() != nil {
		return
	}
	r = wire.NewReader(encode(first))
	if again := decode(r); r.Done() != nil || !reflect.DeepEqual(again, first) {
		t.Errorf("%+v comes back as %+v (%v)", first, again, r.Err())
	}
}

func FuzzRoutes(f *testing.F) {
	encode := func(m dsdv.Message) []byte {
		var b batch
		b.routes(m)
		return b.Writer[frameHeaderBytes:]
	}
	f.Add(encode(sampleRoutes))
	f.Add([]byte("\x01a destination...\x01\x01\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x00"))
	f.Fuzz(func(t *testing.T, data []byte) { comesBack(t, data, readRoutes, encode) })
}
