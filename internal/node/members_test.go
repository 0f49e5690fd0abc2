package node

import (
	"slices"
	"testing"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/routing/peer"
)

func TestSlowWatcherGetsTheLatestStates(t *testing.T) {
	seen, brief, fresh := peer.ID{1}, peer.ID{2}, peer.ID{3}
	q := &changes{shown: map[peer.ID]bool{}}
	q.put(discovery.Member{ID: seen, State: discovery.Alive})
	_, _ = q.take(t.Context()) // it does not wait
	for _, m := range []discovery.Member{
		{ID: seen, State: discovery.Leaving},
		{ID: brief, State: discovery.Alive},
		{ID: fresh, State: discovery.Alive},
		{ID: brief, State: discovery.Failed},
		{ID: fresh, State: discovery.Suspect},
		{ID: seen, State: discovery.Left},
	} {
		q.put(m)
	}
	var got []string
	for len(q.pending) > 0 {
		m, _ := q.take(t.Context())
		got = append(got, m.ID.String()+" "+m.State.String())
	}
	if want := []string{fresh.String() + " suspect", seen.String() + " left"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(q.shown) != 1 {
		t.Errorf("the queue remembers %v, want only the present member", q.shown)
	}
}
