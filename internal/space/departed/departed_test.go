package departed

import (
	"encoding/binary"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

func node(i int) (id peer.ID) {
	binary.BigEndian.PutUint32(id[:], uint32(i))
	return id
}

func TestTheOldestAreForgotten(t *testing.T) {
	d := New(nil, nil)
	for i := range maxNodes + 1 {
		d.Add(node(i))
		d.Add(node(i))
	}
	d.Remove(node(2))
	if d.Has(node(0)) || !d.Has(node(1)) || d.Has(node(2)) || len(d.order) != maxNodes-1 || len(d.nodes) != len(d.order) {
		t.Errorf("%d nodes are kept, %d in order", len(d.nodes), len(d.order))
	}
}

func TestFramesWaitForANodeToReturn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent []string
		dropped := make(chan peer.ID, 2)
		d := New(func(_ peer.ID, head, _ []byte) { sent = append(sent, string(head)) }, func(id peer.ID) { dropped <- id })
		defer d.Close()
		d.Add(node(1))
		d.Add(node(2))
		d.Send(node(1), []byte("first"), nil)
		d.Send(node(2), []byte("never"), nil)
		d.Send(node(3), []byte("at once"), nil)
		d.Send(node(1), []byte("second"), nil)
		time.Sleep(Grace - time.Second)
		d.Remove(node(1))
		if id := <-dropped; id != node(2) {
			t.Errorf("the frames for %v were dropped", id)
		}
		d.Remove(node(2))
		if want := []string{"at once", "first", "second"}; !slices.Equal(sent, want) || len(dropped) > 0 {
			t.Errorf("sent %q, want %q", sent, want)
		}
	})
}
