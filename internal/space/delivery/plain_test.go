package delivery

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
)

func TestOnlyDataThatNobodyElseHasIsGivenBack(t *testing.T) {
	d := newDuo(t)
	d.run(t)
	a, b := d.procs[0], d.procs[1]
	var spent []string
	long := func(text string) []byte { return append([]byte(text), make([]byte, ShortBytes)...) }
	text := func(data []byte) string { return string(bytes.TrimRight(data, "\x00")) }
	a.OnSpent(func(_ ownership.Endpoint, data []byte) { spent = append(spent, text(data)) })
	read := func(p *Process, want string, sole bool) {
		t.Helper()
		d.run(t)
		if m, _ := p.Recv(Match{Tags: []int{tagA}}); text(m.Data) != want || m.Sole != sole {
			t.Errorf("got %+v, want %q", m, want)
		}
		p.SendReceipts()
		d.run(t)
	}

	a.SendOne(a.Self(), 5, tagA, long("plain"))
	read(b, "plain", true)
	a.SendOne(a.Self(), 1, tagA, long("to itself"))
	read(a, "to itself", false)
	a.Send(a.Self(), interval.Range(5, 7), tagA, nil, long("multicast"))
	read(b, "multicast", false)
	read(b, "multicast", false)

	a.SendOne(a.Self(), 5, tagA, long("sent twice"))
	d.run(t)
	if _, err := b.Release(interval.Range(5, 6)); err != nil {
		t.Fatal(err)
	}
	b.Assume(interval.Range(5, 6))
	read(b, "sent twice", true)

	a.SendOne(a.Self(), 5, tagA, long("adopted"))
	a.Close()
	read(b, "adopted", false)
	if !slices.Equal(spent, []string{"plain", "adopted"}) {
		t.Errorf("the sender got back %q", spent)
	}
}

// The records of short messages are used again with their memory, at both ends.
func TestShortDataStaysAsItWasSent(t *testing.T) {
	d := newDuo(t)
	d.run(t)
	a, b := d.procs[0], d.procs[1]
	var kept, want [][]byte
	for i := range 8 * ShortBytes {
		data := bytes.Repeat([]byte{byte(i)}, i%(ShortBytes+1))
		want = append(want, slices.Clone(data))
		to, reader := b.Self(), b
		if i%7 == 0 {
			to, reader = a.Self(), a
		}
		if !a.SendOnTrack(a.Self(), to, tagA, data) {
			a.SendOne(a.Self(), to, tagA, data)
		}
		clear(data)
		d.run(t)

		var got Delivery
		if !reader.RecvTo(&got, &Match{Tags: []int{tagA}}, make([]byte, i%3*ShortBytes/2)) || got.To != to {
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
		"too much in a head": {make([]byte, ShortBytes+1), nil},
	} {
		d := newDuo(t)
		d.run(t)
		a, b := d.procs[0], d.procs[1]
		a.SendOne(a.Self(), b.Self(), tagA, nil)
		if err := b.Receive(ownership.Endpoint{}, append(d.queue[0].head, tc.short...), tc.body); !errors.Is(err, wire.ErrMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestATrackEndsWhenItsWayMayHaveChanged(t *testing.T) {
	const from, to = 1, 5
	for name, change := range map[string]func(a, b *Process){
		"the sender releases its ID": func(a, _ *Process) { _, _ = a.Release(interval.Range(from, from+1)) },
		"the sender offers its ID":   func(a, b *Process) { _, _ = a.Transfer(interval.Range(from, from+1), b.Self(), 1, nil) },
		"the sender closes":          func(a, _ *Process) { a.Close() },
		"the sender is aborted":      func(a, _ *Process) { a.Abort() },
		"the receiver is lost":       func(a, _ *Process) { a.Lost(func(at ownership.Endpoint) bool { return at.Port == 1 }) },
		"the receiver has no credit": func(a, _ *Process) { a.SendOne(from, to, tagA, make([]byte, DefaultLimits.Credit)) },
	} {
		d := newDuo(t)
		d.run(t)
		a, b := d.procs[0], d.procs[1]
		if a.SendOne(from, to, tagA, nil); !a.SendOnTrack(from, to, tagA, nil) {
			t.Fatal("there is no track")
		}
		if change(a, b); a.SendOnTrack(from, to, tagA, nil) {
			t.Errorf("%s, and the track holds", name)
		}
	}
}
