package delivery

import (
	"fmt"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
)

// trio returns the leader of a space, and two more processes.
func trio(t testing.TB, limits func(*Limits)) (g *group, leader, a, b *testProcess) {
	g = newGroup(t)
	leader = g.procs[0]
	limits(&g.limits)
	a, b = g.join(leader), g.join(leader)
	g.settle()
	return g, leader, a, b
}

func readAll(p *testProcess) (got []string) {
	for m, ok := p.Recv(Match{}); ok; m, ok = p.Recv(Match{}) {
		got = append(got, fmt.Sprint(m.To, ":", string(m.Data)))
	}
	return got
}

func TestNoMessageOvertakesABacklogOnAFrozenSide(t *testing.T) {
	g, leader, sender, holder := trio(t, func(*Limits) {})
	want := []string{"0:a", "0:b", "0:c", "0:d"}
	for _, text := range []string{"a", "b", "c"} {
		sendOne(sender.Process, 0, tagA, []byte(text))
	}
	holder.Assume(interval.Range(0, 1))
	for !sender.peer(holder.Self()).backlogged {
		g.deliver()
	}
	// Both see the side frozen before the window opens again, and the end of the side is late.
	n := len(g.queue)
	leader.Dissolve()
	g.queue, leader.crashed = slices.Concat(g.queue[n:n+2], g.queue[:n]), true
	if g.settle(); !sender.Table().Frozen() || !sendOne(sender.Process, 0, tagA, []byte("d")) {
		t.Fatal("the sender is not frozen, or sends nothing")
	}
	g.settle()
	if got := readAll(holder); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAMulticastKeepsItsTurnWhileItsIDsAreAssumedOneByOne(t *testing.T) {
	g, _, sender, holder := trio(t, func(*Limits) {})
	sendOne(sender.Process, 1, tagA, []byte("a"))
	sender.Send(sender.Self(), interval.Range(0, 2), tagA, nil, []byte("b"))
	sendOne(sender.Process, 1, tagA, []byte("c"))
	for id := range uint64(2) {
		holder.Assume(interval.Range(id, id+1))
		g.settle()
	}
	if got, want := readAll(holder), []string{"0:b", "1:a", "1:b", "1:c"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAFlushThatWaitsLeavesOtherMessagesTheShortWay(t *testing.T) {
	g, _, a, b := trio(t, func(*Limits) {})
	sendOne(a.Process, 0, tagA, nil)
	a.Flush()
	sendOne(b.Process, a.Self(), tagA, nil)
	g.settle()
	a.Recv(Match{})
	if _, _, _, routine := a.Routine(); !routine {
		t.Error("reading a message is more than routine")
	}
}

// BenchmarkManyIDs has one message for each of many IDs. The time for each must not grow with their number.
func BenchmarkManyIDs(b *testing.B) {
	type setting struct {
		*group
		sender, holder *testProcess
		ids            interval.Set
	}
	sendAll := func(s setting) {
		for id := range s.ids.All {
			sendOne(s.sender.Process, id, tagA, nil)
		}
	}
	hold := func(s setting) {
		s.holder.Assume(s.ids)
		s.settle()
	}
	move := func(s setting, id uint64) {
		if _, err := s.holder.Transfer(interval.Range(id, id+1), s.procs[0].Self(), 1, nil); err != nil {
			b.Fatal(err)
		}
	}
	assume := func(s setting, id uint64) { s.holder.Assume(interval.Range(id, id+1)) }
	for _, tc := range []struct {
		name    string
		prepare func(setting)
		each    func(s setting, id uint64)
		atOnce  bool
	}{
		{"assumed", sendAll, assume, false},
		{"assumed during a flush", func(s setting) { sendAll(s); s.sender.Flush() }, assume, false},
		{"moved", func(s setting) { hold(s); sendAll(s) }, move, false},
		{"moved at once", func(s setting) { hold(s); sendAll(s) }, move, true},
		{"flushed", hold, func(s setting, id uint64) { sendOne(s.sender.Process, id, tagA, nil); s.sender.Flush() }, false},
	} {
		for _, n := range []uint64{4_000, 32_000} {
			b.Run(fmt.Sprint(tc.name, "/", n), func(b *testing.B) {
				for b.Loop() {
					g, leader, sender, holder := trio(b, func(l *Limits) { *l = DefaultLimits; l.Credit = l.Total })
					leader.limits = g.limits
					var spans []interval.Span
					for i := range n {
						spans = append(spans, only(2*i))
					}
					s := setting{g, sender, holder, interval.Collect(spans)}
					tc.prepare(s)
					for id := range s.ids.All {
						if tc.each(s, id); !tc.atOnce {
							g.settle()
						}
					}
					if g.settle(); leader.inbox.count+holder.inbox.count < int(n) {
						b.Fatal("messages are missing")
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(n), "ns/ID")
			})
		}
	}
}
