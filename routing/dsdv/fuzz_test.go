package dsdv

import (
	"math"
	"testing"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

// FuzzReceive has neighbours say anything. Each four bytes are a step: what
// happens and on which link, a destination, a sequence number, and a distance.
func FuzzReceive(f *testing.F) {
	f.Add([]byte{8, 4, 1, 1, 16, 4, 2, 2, 9, 4, 3, 0, 10, 0, 0, 0, 19, 0, 0, 0})
	f.Add([]byte{8, 5, 4, 3, 8, 5, 0, 0, 12, 0, 0, 200, 12, 0, 0, 200, 9, 0, 5, 0, 16, 5, 1, 4})
	seqs := []uint64{0, 1, 2, 3, math.MaxUint64 - 1, math.MaxUint64}
	hops := []int{0, 1, 2, MaxHops - 1, MaxHops, -1, math.MaxInt}
	rtts := []time.Duration{0, time.Millisecond, -time.Hour, math.MaxInt64}
	f.Fuzz(func(t *testing.T, script []byte) {
		self := peer.ID{0}
		table, now := New(self), time.Duration(0)
		table.LinkUp(peer.ID{1})
		table.LinkUp(peer.ID{2})
		for ; len(script) >= 4; script = script[4:] {
			from, dest := peer.ID{max(script[0]/8%4, 1)}, peer.ID{script[1] % 8}
			seq, far := seqs[int(script[2])%len(seqs)], int(script[3])
			switch script[0] % 8 {
			case 1:
				table.Receive(from, Message{Requests: []Request{{dest, seq}}})
			case 2:
				table.LinkDown(from)
			case 3:
				table.LinkUp(from)
			case 4:
				now += time.Duration(far) * time.Second
				table.Tick(now)
			case 5:
				m, _ := table.Flush(from)
				for _, u := range m.Updates {
					if u.Hops < 0 || u.Hops > MaxHops || u.RTT < 0 {
						t.Fatalf("it offers %+v", u)
					}
				}
			default:
				table.Receive(from, Message{Updates: []Update{{dest, seq, hops[far%len(hops)], rtts[far/8%len(rtts)]}}})
			}
			table.Changed()
			for id := range table.Reachable() {
				r, _ := table.Lookup(id)
				if offered, ok := table.Offer(r.NextHop, id); id == self || !ok || r.Hops != offered+1 || r.Hops > MaxHops || r.RTT < 0 {
					t.Fatalf("the route to %s is %+v, on an offer of %d hops", id.Short(), r, offered)
				}
			}
		}
	})
}
