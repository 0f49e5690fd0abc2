package phoenix

import (
	"slices"
	"testing"
)

func TestSlowWatcherGetsTheLatestStates(t *testing.T) {
	q := newChanges()
	q.put(Member{ID: "seen", State: Alive})
	q.take()
	for _, m := range []Member{
		{ID: "seen", State: Leaving},
		{ID: "brief", State: Alive},
		{ID: "new", State: Alive},
		{ID: "brief", State: Failed},
		{ID: "new", State: Suspect},
		{ID: "seen", State: Left},
	} {
		q.put(m)
	}
	var got []string
	for m, ok := q.take(); ok; m, ok = q.take() {
		got = append(got, m.ID+" "+string(m.State))
	}
	if want := []string{"new suspect", "seen left"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if len(q.shown) != 1 {
		t.Errorf("the queue remembers %v, want only the present member", q.shown)
	}
}
