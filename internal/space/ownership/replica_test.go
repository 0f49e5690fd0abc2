package ownership

import (
	"bytes"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
)

// Package sim runs replicas under churn and crashes. These
// tests are for logs longer than it makes.

// group is replicas, by port, whose frames wait until the test delivers them.
type group struct {
	t        testing.TB
	replicas []*Replica
	inboxes  [][]envelope
}

type envelope struct {
	from  Endpoint
	frame []byte
}

func newGroup(t testing.TB, size int) *group {
	g := &group{t: t, inboxes: make([][]envelope, size)}
	for port := range size {
		snapshot := Found(Member{})
		if port > 0 {
			g.replicas[0].Submit(Request{Op: Join, Joiner: &Member{Endpoint: Endpoint{Port: uint64(port)}}})
			g.run(0)
			snapshot = g.replicas[0].Snapshot()
		}
		r, err := NewReplica(snapshot, g.sender(port))
		if err != nil {
			t.Fatal(err)
		}
		g.replicas = append(g.replicas, r)
	}
	return g
}

func (g *group) sender(port int) func(Endpoint, []byte) {
	return func(to Endpoint, frame []byte) {
		if to.Port < uint64(len(g.inboxes)) {
			g.inboxes[to.Port] = append(g.inboxes[to.Port], envelope{Endpoint{Port: uint64(port)}, bytes.Clone(frame)})
		}
	}
}

// run lets the replicas with these ports work until they have nothing to do.
func (g *group) run(ports ...int) {
	for busy := true; busy; {
		busy = false
		for _, port := range ports {
			r, inbox := g.replicas[port], g.inboxes[port]
			g.inboxes[port] = nil
			for _, e := range inbox {
				if err := r.Receive(e.from, e.frame); err != nil {
					g.t.Fatal(err)
				}
				busy = true
			}
			for _, ok := r.Next(); ok; _, ok = r.Next() {
				busy = true
			}
			if len(r.tail) > maxLag+len(g.replicas) {
				g.t.Fatalf("replica %d keeps %d entries", port, len(r.tail))
			}
		}
	}
}

func TestSlowReplica(t *testing.T) {
	const requests = 2*maxLag + 100
	for name, goOn := range map[string]func(*group) (survivors []int){
		"it catches up": func(*group) []int { return []int{0, 1, 2} },
		"it is given up": func(g *group) []int {
			g.replicas[1].Lost(g.replicas[2].Self())
			return []int{0, 1}
		},
		"the leader dies, and its entries with it": func(g *group) []int {
			g.inboxes[2] = nil
			g.replicas[1].Lost(g.replicas[0].Self())
			return []int{1, 2}
		},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGroup(t, 3)
			g.run(0, 1, 2)
			asker := g.replicas[1]
			for id := range uint64(requests) {
				asker.Submit(Request{Op: Assume, IDs: interval.Range(id, id+1)})
			}
			g.run(0, 1)
			if lag := asker.Index() - g.replicas[2].Index(); lag != maxLag || len(g.inboxes[2]) != maxLag {
				t.Fatalf("the log is %d entries ahead, and %d frames wait; want %d", lag, len(g.inboxes[2]), maxLag)
			}

			survivors := goOn(g)
			g.run(survivors...)
			for _, port := range survivors {
				r := g.replicas[port]
				held := r.HeldSince(Claimable, asker.Self(), r.Index())
				if held.Len() != requests || len(r.Members()) != len(survivors) || !bytes.Equal(r.Snapshot(), asker.Snapshot()) {
					t.Errorf("replica %d has %d members, and the asker holding %v", port, len(r.Members()), held)
				}
			}
		})
	}
}
