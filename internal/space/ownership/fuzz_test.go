package ownership

import (
	"bytes"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
)

// busyGroup returns three replicas, of which the second holds some IDs.
func busyGroup(t testing.TB) *group {
	g := newGroup(t, 3)
	g.run(0, 1, 2)
	g.replicas[1].Submit(Request{Op: Assume, IDs: interval.Range(1, 5)})
	g.run(0, 1, 2)
	return g
}

func FuzzSnapshot(f *testing.F) {
	g := busyGroup(f)
	g.replicas[0].Submit(Request{Op: Join, Joiner: &Member{Name: "d"}})
	g.run(0)
	f.Add(g.replicas[0].Snapshot())
	f.Fuzz(func(t *testing.T, snapshot []byte) {
		r, err := NewReplica(snapshot, func(Endpoint, []byte) {})
		if err != nil {
			return
		}
		again, err := NewReplica(r.Snapshot(), nil)
		if err != nil || !bytes.Equal(again.Snapshot(), r.Snapshot()) {
			t.Fatalf("the table does not survive its own snapshot: %v", err)
		}
		// Left alone, it must take over and fail the rest.
		for _, m := range r.Members() {
			r.Lost(m.Self)
		}
		for _, ok := r.Next(); ok; _, ok = r.Next() {
		}
		if len(r.Members()) != 1 || !r.IsLeader() {
			t.Fatalf("the members are %+v", r.Members())
		}
	})
}

// FuzzFrame gives one replica of a group a frame in the name of another.
func FuzzFrame(f *testing.F) {
	g := busyGroup(f)
	a, b := g.replicas[0], g.replicas[1]
	release := Request{Op: Release, By: b.self, No: 2, IDs: interval.Range(2, 3)}
	f.Add(uint8(1), uint8(0), b.encode(frame{Kind: kindRequest, Leader: a.self, Entries: []entry{{Request: release}}}))
	f.Add(uint8(0), uint8(1), a.encode(frame{Kind: kindEntries, Entries: []entry{{Request{Op: Fail, Subject: a.self}, a.index + 1, a.self, 1}}}))
	f.Add(uint8(2), uint8(1), g.replicas[2].encode(frame{Kind: kindReport, Leader: b.self, Number: a.index, Entries: g.replicas[2].tail}))
	f.Add(uint8(1), uint8(2), b.encode(frame{Kind: kindCollect}))
	f.Add(uint8(1), uint8(2), b.encode(frame{Kind: kindEvict}))
	f.Add(uint8(1), uint8(0), b.encode(frame{Kind: kindReject}))
	f.Fuzz(func(t *testing.T, from, to uint8, frame []byte) {
		g := busyGroup(t)
		if g.replicas[to%3].Receive(Endpoint{Port: uint64(from % 3)}, frame) == nil {
			g.run(0, 1, 2)
		}
	})
}

func TestEntryForARequestThatWasNeverMade(t *testing.T) {
	g := busyGroup(t)
	a, b := g.replicas[0], g.replicas[1]
	forged := entry{Request{Op: Release, By: b.self, No: 2}, a.index + 1, a.self, 1}
	if err := b.Receive(Endpoint{}, a.encode(frame{Kind: kindEntries, Entries: []entry{forged}})); err != nil {
		t.Fatal(err)
	}
	if c, ok := b.Next(); ok || !b.Evicted() {
		t.Errorf("the replica went on, with %+v", c)
	}
}
