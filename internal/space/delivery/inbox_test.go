package delivery

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"weak"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/routing/buffer"
)

// Tags that the duo's own mail does not have.
const tagA, tagB, tagC = 10, 11, 12

func TestSeveralTagsComeInOrderOfArrival(t *testing.T) {
	d := newDuo(t)
	a, b := d.procs[0], d.procs[1]
	for i, tag := range []int{tagC, tagB, tagA, tagC, tagB} {
		a.Send(a.Self(), interval.Range(5, 6), tag, []byte{byte(i)}, nil)
	}
	d.run(t)
	var labels []byte
	for range 4 {
		m, _ := b.Recv(Match{Tags: []int{tagA, tagB}})
		labels = append(labels, m.Label...)
	}
	if !slices.Equal(labels, []byte{1, 2, 4}) {
		t.Errorf("got messages %v", labels)
	}
}

func TestAScatteredMulticastIsReadWithoutCopyingItsSet(t *testing.T) {
	const spans = 2000
	d := newDuo(t)
	a, b := d.procs[0], d.procs[1]
	var ids interval.Set
	for i := range uint64(spans) {
		ids = append(ids, interval.Span{Lo: 100 + 3*i, Hi: 102 + 3*i})
	}
	b.Assume(interval.Range(100, 100+3*spans))
	d.run(t)
	a.Send(a.Self(), ids, tagA, nil, nil)
	d.run(t)

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for i := range ids.Len() {
		if m, _ := b.Recv(Match{Tags: []int{tagA}}); m.To != ids[i/2].Lo+i%2 {
			t.Fatalf("message %d is for %d", i, m.To)
		}
	}
	b.SendReceipts()
	d.run(t)
	runtime.ReadMemStats(&after)
	if bytes := after.TotalAlloc - before.TotalAlloc; bytes > 1000*spans {
		t.Errorf("it took %d bytes for each span", bytes/spans)
	}
}

// The indexes must find what a look at every message does.
func TestAReceiveTakesTheOldestThatMatches(t *testing.T) {
	type sent struct{ from, to, tag, no int }
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		d, a, b := settledDuo(t)
		for ok := true; ok; {
			_, ok = b.Recv(Match{})
		}
		some := func(lo int) interval.Set {
			first := lo + rng.IntN(3)
			return interval.Range(uint64(first), uint64(first+1+rng.IntN(lo+3-first)))
		}
		var unread []sent
		for no := range 2000 {
			if rng.IntN(100) < 55-no/100 {
				from, ids, tag := 1+rng.IntN(3), some(5), rng.IntN(3)
				a.Send(uint64(from), ids, tag, nil, binary.AppendUvarint(nil, uint64(no)))
				for id := range ids.All {
					unread = append(unread, sent{from, int(id), tag, no})
				}
				d.run(t)
				continue
			}
			match := Match{[][]int{nil, {rng.IntN(3)}, {0, 2}}[rng.IntN(3)], []interval.Set{nil, some(1)}[rng.IntN(2)], []interval.Set{nil, some(5)}[rng.IntN(2)]}
			i := slices.IndexFunc(unread, func(m sent) bool {
				return (match.Tags == nil || slices.Contains(match.Tags, m.tag)) &&
					(match.From == nil || match.From.Contains(uint64(m.from))) && (match.To == nil || match.To.Contains(uint64(m.to)))
			})
			m, ok := b.Recv(match)
			number, _ := binary.Uvarint(m.Data)
			if got := (sent{int(m.From), int(m.To), m.Tag, int(number)}); ok != (i >= 0) || ok && got != unread[i] {
				t.Fatalf("seed %d: %+v got %+v (%t), want number %d of %+v", seed, match, got, ok, i, unread)
			}
			if ok {
				unread = slices.Delete(unread, i, i+1)
			}
		}
	}
}

// Were each receive to look through the unread messages, this would take minutes.
func TestReceivesBySenderNeedNoSearch(t *testing.T) {
	const senders = 300_000
	d, a, b := settledDuo(t)
	a.limits.Credit = math.MaxInt64
	a.Assume(interval.Range(100, 100+senders))
	for from := range uint64(senders) {
		_, _ = a.TrySend(100+from, b.Self(), tagA, nil, buffer.Slice{})
		d.run(t)
	}
	for from := uint64(100 + senders - 1); from >= 100; from-- {
		if m, _ := b.Recv(Match{From: interval.Range(from, from+1)}); m.From != from {
			t.Fatalf("got the message of %d for that of %d", m.From, from)
		}
		if entries := b.inbox.arrivals.Len(); entries > 2*b.inbox.count+1 {
			t.Fatalf("%d messages take %d entries", b.inbox.count, entries)
		}
	}
}

// The credit for such a message is free again, so nothing would bound that memory.
func TestAMessageThatHasGoneKeepsNoMemoryBehindOlderOnes(t *testing.T) {
	ids := interval.Range(0, 2)
	for name, remove := range map[string]func(p *testProcess){
		"read":    func(p *testProcess) { p.Recv(Match{To: ids}); p.Recv(Match{To: ids}) },
		"dropped": func(p *testProcess) { _, _ = p.Release(ids) },
	} {
		g, holder, other := pair(t, ids)
		for range 3 {
			sendOne(other.Process, holder.Self(), tagA, nil)
		}
		other.Send(other.Self(), ids, tagB, nil, make([]byte, 1<<16))
		g.settle()
		data := weak.Make(&holder.inbox.arrivals.Items()[3].data[0])
		remove(holder)
		g.settle()
		if runtime.GC(); data.Value() != nil || holder.inbox.count != 3 {
			t.Errorf("%s: the data is kept (%t), beside %d messages", name, data.Value() != nil, holder.inbox.count)
		}
	}
}
