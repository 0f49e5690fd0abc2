package overlay

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/flow"
	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/routing"
)

// These bytes are version 1 of the protocol, which released nodes speak. If a test
// here fails, mend the code: docs/architecture.md says how the protocol may change.

func TestTheFramesAreFrozen(t *testing.T) {
	const node, other = "the node itself.", "the faulty peer."
	const address = node + other + "\x02"
	e, chunk := envelope{theNode, thePeer, 2}, flow.Chunk{Epoch: 1, Round: 2, Offset: 300, Prompt: true}
	callMe := signalFrame{
		kind: signalCallMe, call: 2, number: 3, ids: []peer.ID{thePeer}, addrs: []string{"a:1"},
		contact: link.Contact{Host: 4, LoopbackPort: 5, Addrs: []string{"b:2"}},
	}
	for _, tc := range []struct {
		build  func(*batch)
		kind   byte
		fields string
	}{
		{func(b *batch) { b.number(framePing, 300) }, 1, "\xac\x02"},
		{func(b *batch) { b.number(framePong, 1) }, 2, "\x01"},
		{func(b *batch) {
			b.routes(routing.Message{
				Updates:  []routing.Update{{Dest: thePeer, Seq: 2, Hops: 3, RTT: 4 * time.Microsecond}},
				Requests: []routing.Request{{Dest: theNode, Seq: 5}},
			})
		}, 3, "\x01" + other + "\x02\x03\x08\x01" + node + "\x05"},
		{func(b *batch) { b.refund(1, 300) }, 4, "\x01\xac\x02"},
		{func(b *batch) { b.departure(thePeer, 3*time.Millisecond) }, 5, other + "\x06"},
		{func(b *batch) { b.number(frameBackbone, 8) }, 6, "\x08"},
		{func(b *batch) { b.card(thePeer, []byte("card")) }, 7, other + "\x04card"},
		{func(b *batch) { b.chunk(e, chunk, [][]byte{[]byte("data")}) }, 8, address + "\x01\x02\xac\x02\x01data"},
		{func(b *batch) { b.ack(e, flow.Ack{Epoch: 1, Offset: 2, Gap: 3}) }, 9, address + "\x01\x02\x03"},
		{func(b *batch) { b.transit(transit{kind: frameDatagram, envelope: e, contents: []byte("data")}) }, 10, address + "data"},
		{func(b *batch) { b.transit(transit{kind: frameSignal, envelope: e, contents: callMe.encode()}) }, 11,
			address + "\x01\x02\x03\x01" + other + "\x01\x03a:1\x04\x00\x00\x00\x00\x00\x00\x00\x05\x01\x03b:2"},
		{func(b *batch) { b.begin(frameAsk); b.end([]byte("{}")) }, 12, "{}"},
		{func(b *batch) { b.begin(frameAnswer); b.end([]byte("{}")) }, 13, "{}"},
		{func(b *batch) { b.bareChunk(chunk, [][]byte{[]byte("data")}) }, 14, "\x01\x02\xac\x02\x01data"},
	} {
		var b batch
		tc.build(&b)
		if want := append([]byte{tc.kind, byte(len(tc.fields)), 0, 0, 0}, tc.fields...); !bytes.Equal(b.Writer, want) {
			t.Errorf("kind %d is\n%x, want\n%x", tc.kind, []byte(b.Writer), want)
		}
	}
}

func TestWhatBothEndsCountOnIsFrozen(t *testing.T) {
	for _, tc := range []struct{ name, got, want string }{
		{"channels", fmt.Sprint(ChannelMembership, ChannelSpace, ChannelJobs, ChannelControl, ChannelStream), "0 1 2 3 4"},
		{"signals", fmt.Sprint(signalCallMe, signalPunch, signalPunching, signalNeighbours, signalReach, signalTrace, signalAnswer), "1 2 3 4 5 6 7"},
		{"inquiry's mark", fmt.Sprint(inquiryMark), "0"},
		{"relay's credit, and a chunk's cost", fmt.Sprint(linkCreditBytes, transitCost(1)), "2097152 129"},
		{"limits", fmt.Sprint(smallFrameBytes, chunkFrameBytes, MaxDatagram, maxFrameBytes, maxCardBytes, routing.MaxHops), "1024 65664 1048576 16777216 512 1024"},
	} {
		if tc.got != tc.want {
			t.Errorf("the %s: %s, want %s", tc.name, tc.got, tc.want)
		}
	}
	f := flow.New(0)
	f.Send(3, []byte("head"), []byte("a body"))
	if _, parts := f.Next(nil); string(slices.Concat(parts...)) != "\x03\x04\x06heada body" {
		t.Errorf("a message is %q", parts)
	}
}

func TestWhatALaterReleaseAddsIsOverlooked(t *testing.T) {
	onARig(t, func(t *testing.T, r *rig) {
		conn, id := r.dial(link.Member)
		go func() { _, _ = io.Copy(io.Discard, conn) }()
		answered := make(chan error)
		go func() {
			_, err := r.request(t.Context(), id, signalFrame{kind: signalNeighbours}, time.Second)
			answered <- err
		}()
		synctest.Wait()

		var b batch
		e := envelope{from: id, to: r.id}
		b.chunk(e, flow.Chunk{Round: 1}, [][]byte{[]byte("\xc8\x01\x01hb")})
		b.transit(transit{kind: frameAck, envelope: e, contents: []byte("\x00\x00\x00more")})
		b.transit(transit{kind: frameDatagram, envelope: e, contents: []byte{200}})
		for _, kind := range []signalKind{200, signalAnswer} {
			b.transit(transit{kind: frameSignal, envelope: e, contents: append(signalFrame{kind: kind, call: 1}.encode(), "more"...)})
		}
		say(conn, &b)
		if err := <-answered; err != nil || r.logged.Len() > 0 || len(r.Survey().Endings) > 0 {
			t.Errorf("the answer behind them: %v\n%s", err, &r.logged)
		}
	})
}
