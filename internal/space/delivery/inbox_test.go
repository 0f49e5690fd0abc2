package delivery

import (
	"runtime"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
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
