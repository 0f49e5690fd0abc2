package delivery

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/flow"
)

// settledDuo returns two processes with no frame on its way.
func settledDuo(t *testing.T) (d *duo, a, b *Process) {
	d = newDuo(t)
	d.run(t)
	return d, d.procs[0], d.procs[1]
}

func TestLongDataIsUsedAgainOnlyIfNobodyElseHasIt(t *testing.T) {
	d, a, b := settledDuo(t)
	var kept *buffer.Shared
	isReleased := func(text string) bool { return !bytes.HasPrefix(kept.Bytes, []byte(text)) }
	send := func(to uint64, text string) {
		kept = buffer.Share(append([]byte(text), make([]byte, flow.LongBody)...))
		_, _ = a.TrySend(a.Self(), to, tagA, nil, buffer.Slice{Bytes: kept.Bytes, Owner: kept})
		if kept.Release(); isReleased(text) {
			t.Fatalf("%s: the data was let go before it was read", text)
		}
		d.run(t)
	}
	read := func(p *Process, want string, sole, released bool) {
		t.Helper()
		d.run(t)
		m, _ := p.Recv(Match{Tags: []int{tagA}})
		p.SendReceipts()
		if d.run(t); string(bytes.TrimRight(m.Data, "\x00")) != want || m.Sole != sole || released != isReleased(want) {
			t.Errorf("%s: got %.10q; sole %t, released %t", want, m.Data, m.Sole, isReleased(want))
		}
	}

	send(5, "plain")
	read(b, "plain", true, true)
	send(1, "to itself")
	read(a, "to itself", false, false)

	send(5, "sent twice")
	if _, err := b.Release(interval.Range(5, 6)); err != nil {
		t.Fatal(err)
	}
	b.Assume(interval.Range(5, 6))
	read(b, "sent twice", true, true)

	send(5, "adopted")
	a.Close()
	read(b, "adopted", false, true)
}

// The memory of short messages is used again, at both ends.
func TestShortDataStaysAsItWasSent(t *testing.T) {
	d, a, b := settledDuo(t)
	var kept, want [][]byte
	for i := range flow.LongBody + 100 {
		data := bytes.Repeat([]byte{byte(i)}, i)
		want = append(want, slices.Clone(data))
		to, reader := b.Self(), b
		if i%7 == 0 {
			to, reader = a.Self(), a
		}
		sendOne(a, to, tagA, data)
		if i < flow.LongBody {
			clear(data)
		}
		d.run(t)

		var got Delivery
		if !reader.RecvTo(&got, &Match{Tags: []int{tagA}}, make([]byte, i%3*inlineBytes/2)) || got.To != to {
			t.Fatalf("message %d came as %+v", i, got)
		}
		kept = append(kept, got.Data)
		reader.SendReceipts()
		d.run(t)
	}
	for i := range want {
		if !bytes.Equal(kept[i], want[i]) {
			t.Errorf("message %d is %v, want %v", i, kept[i], want[i])
		}
	}
}

func TestAMessageHasItsDataInOnePlace(t *testing.T) {
	for name, tc := range map[string]struct{ short, body []byte }{
		"in head and body":   {[]byte{1}, []byte{2}},
		"too much in a head": {make([]byte, flow.LongBody), nil},
	} {
		d, a, b := settledDuo(t)
		sendOne(a, b.Self(), tagA, nil)
		if err := b.Receive(&ownership.Endpoint{}, append(d.queue[0].head, tc.short...), tc.body); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestASendSeesWhatHasChangedSinceTheLast(t *testing.T) {
	const from, to = 1, 5
	for name, change := range map[string]func(a, b *Process){
		"the sender releases its ID": func(a, _ *Process) { _, _ = a.Release(interval.Range(from, from+1)) },
		"the sender offers its ID":   func(a, b *Process) { _, _ = a.Transfer(interval.Range(from, from+1), b.Self(), 1, nil) },
		"the sender closes":          func(a, _ *Process) { a.Close() },
		"the sender is aborted":      func(a, _ *Process) { a.Abort() },
		"the receiver has no credit": func(a, _ *Process) { sendOne(a, to, tagA, make([]byte, DefaultLimits.Credit)) },
	} {
		_, a, b := settledDuo(t)
		if sent, err := a.TrySend(from, to, tagA, nil, buffer.Slice{}); !sent {
			t.Fatal(err)
		}
		change(a, b)
		if sent, _ := a.TrySend(from, to, tagA, nil, buffer.Slice{}); sent {
			t.Errorf("%s, and the message is sent", name)
		}
	}
}

// One unread message must not keep the memory of those around it.
func TestAnUnreadMessageLeavesTheLogWhenLaterOnesAreRead(t *testing.T) {
	d, a, b := settledDuo(t)
	for i := range 1000 {
		sendOne(a, b.Self(), tagA+min(i%100, 1), []byte{byte(i)})
	}
	d.run(t)
	for ok := true; ok; {
		_, ok = b.Recv(Match{Tags: []int{tagB}})
	}
	b.SendReceipts()
	if d.run(t); a.peers[b.Self()].log.bytes != 0 {
		t.Errorf("the log has %d bytes", a.peers[b.Self()].log.bytes)
	}
	for i := range 10 {
		if m, _ := b.Recv(Match{Tags: []int{tagA}}); !bytes.Equal(m.Data, []byte{byte(100 * i)}) {
			t.Errorf("message %d came as %+v", 100*i, m)
		}
	}
}

func TestAPostedReceiveLetsNoMessageOvertakeOneThatCanBeReadAgain(t *testing.T) {
	g, holder, other := pair(t, interval.Range(0, 1))
	taker := g.join(holder)
	g.settle()
	sendOne(other.Process, 0, tagA, []byte("first"))
	g.settle()
	taker.BeginLeave() // so the transfer fails, and the ID's mail can be read again
	if _, err := holder.Transfer(interval.Range(0, 1), taker.Self(), 1, nil); err != nil {
		t.Fatal(err)
	}
	var d Delivery
	if match := (&Match{}); holder.RecvTo(&d, match, nil) || !holder.Post(match, nil) {
		t.Fatal("the mail of an ID that is on its way out is read")
	}
	sendOne(other.Process, 0, tagA, []byte("second"))
	if g.settle(); !holder.Unpost(&d) {
		holder.RecvTo(&d, &Match{}, nil)
	}
	if string(d.Data) != "first" {
		t.Errorf("got %q", d.Data)
	}
}

// The receive would otherwise wait for that body, and leave other messages unread meanwhile.
func TestAPostedReceiveStopsWaitingForABodyThatIsNoLongerDueToIt(t *testing.T) {
	const id = 5
	for name, change := range map[string]func(d *duo){
		"the ID is on its way out": func(*duo) {},
		"the ID has gone":          func(d *duo) { d.run(t) },
	} {
		d, a, b := settledDuo(t)
		sendOne(a, id, tagB, make([]byte, flow.LongBody))
		head := d.queue[0].head
		d.queue = nil
		b.News()
		b.Post(&Match{Tags: []int{tagB}}, make([]byte, flow.LongBody))
		body := b.Place(ownership.Endpoint{}, head, flow.LongBody)
		if _, err := b.Release(interval.Range(id, id+1)); err != nil || body == nil {
			t.Fatal("the message is not placed, or: ", err)
		}
		change(d)
		if err := b.Receive(&ownership.Endpoint{}, head, body); err != nil || b.Placing() || b.Filled() {
			t.Errorf("%s: placing %t, filled %t, error %v", name, b.Placing(), b.Filled(), err)
		}
	}
}
