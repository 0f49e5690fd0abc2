package shared

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/phx-grid/phx/vnode"
)

// stepper runs homes and caches one step at a time, in an order that a seed decides. Its
// messages keep only the order that a space promises: from one process to one ID.
type stepper struct {
	t      *testing.T
	random *rand.Rand
	now    time.Time
	peers  []*peer
	homes  [steppedPages]*peer
	latest [steppedPages]int64
	flying []flight
	// crashed is set once pages may be lost.
	crashed bool
}

const steppedPages = 3

type flight struct {
	from *peer
	envelope
}

// peer is a process. One that is cut off hears and says nothing, and goes on using its copies.
type peer struct {
	self     vnode.ID
	home     *home
	cache    *cache[int64]
	cutOff   bool
	accesses [2]pending
}

type pending struct {
	page  vnode.ID
	write bool
	began time.Time
	fault *fault // nil if there is no access
}

func newStepper(t *testing.T, seed uint64) *stepper {
	s := &stepper{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1e9, 0)}
	for i := range vnode.ID(4) {
		p := &peer{self: vnode.Limit + i}
		send := func(to vnode.ID, m message) {
			if !p.cutOff {
				s.flying = append(s.flying, flight{p, envelope{to, m}})
			}
		}
		p.home, p.cache = newHome(send, 8), newCache[int64](send, 1, 2)
		s.peers = append(s.peers, p)
	}
	s.homes = [...]*peer{s.peers[0], s.peers[1], s.peers[1]}
	return s
}

// access goes on with an access, or begins one, as Array.access does.
func (s *stepper) access(p *peer, a *pending) {
	waited := a.fault
	switch {
	case waited == nil:
		*a = pending{vnode.ID(s.random.IntN(steppedPages)), s.random.IntN(3) == 0, s.now, nil}
	case !waited.ended:
		return
	}
	a.fault = nil
	switch values := p.cache.lookup(a.page, a.write, func() time.Time { return a.began }); {
	case values != nil && values[0] != s.latest[a.page] && (!p.cutOff || waited == nil):
		s.t.Fatalf("page %d reads as %d, and is %d", a.page, values[0], s.latest[a.page])
	case values != nil && a.write:
		values[0]++
		s.latest[a.page]++
	case values != nil:
	case waited == nil || !waited.lost:
		a.fault = p.cache.request(a.page, a.write, s.now)
	case !s.crashed:
		s.t.Fatalf("page %d is lost with no crash", a.page)
	}
	if waited != nil {
		p.cache.unpin(a.page, waited)
	}
}

func (s *stepper) deliver() {
	picked := s.flying[s.random.IntN(len(s.flying))]
	i := slices.IndexFunc(s.flying, func(f flight) bool { return f.from == picked.from && f.to == picked.to })
	f := s.flying[i]
	s.flying = slices.Delete(s.flying, i, i+1)
	if f.to < vnode.Limit {
		s.homes[f.to].home.receive(f.from.self, f.message, s.now)
	} else if p := s.peers[f.to-vnode.Limit]; !p.cutOff {
		p.cache.receive(f.from.self, f.message)
	}
}

func (s *stepper) move(page vnode.ID, to *peer) {
	state, err := s.homes[page].home.pack(vnode.Of(page))
	if s.homes[page] = to; err != nil || to.home.unpack(state, s.now) != nil {
		s.t.Fatal("a page could not move")
	}
}

// fail declares a process failed at once, so that only the homes' wait keeps a reader from old values.
func (s *stepper) fail(p *peer) {
	s.flying = slices.DeleteFunc(s.flying, func(f flight) bool { return f.from == p })
	p.cutOff, s.crashed = true, true
	for _, other := range s.peers {
		if !other.cutOff {
			other.cache.processGone(p.self)
		}
	}
}

func (s *stepper) tick() {
	s.now = s.now.Add(tickInterval)
	for _, p := range s.peers {
		p.home.tick(s.now, func(id vnode.ID) bool { return id != nobody && !s.peers[id-vnode.Limit].cutOff })
	}
}

func (s *stepper) step() {
	switch p, n := s.peers[s.random.IntN(len(s.peers))], s.random.IntN(200); {
	case n < 80:
		s.access(p, &p.accesses[n%2])
	case n < 88 && !p.cutOff:
		s.move(vnode.ID(n%steppedPages), p)
	case n < 96:
		s.tick()
	case n < 98 && !p.cutOff:
		p.cache.processGone(nobody)
	case n == 98 && p != s.peers[0] && !slices.Contains(s.homes[:], p) && s.random.IntN(3) == 0:
		s.fail(p)
	case len(s.flying) > 0:
		s.deliver()
	}
}

// finish demands that every access ends.
func (s *stepper) finish() {
	for range 100 {
		for len(s.flying) > 0 {
			s.deliver()
		}
		s.tick()
		waiting := false
		for _, p := range s.peers {
			for i := range p.accesses {
				if a := &p.accesses[i]; a.fault != nil && !p.cutOff {
					s.access(p, a)
					waiting = true
				}
			}
		}
		if !waiting {
			return
		}
	}
	s.t.Fatal("an access never ends")
}

func TestEveryAccessSeesTheLatestWriteAndEnds(t *testing.T) {
	for seed := range 50 * *seeds {
		func() {
			defer func() {
				if t.Failed() {
					t.Log("the seed is", seed)
				}
			}()
			s := newStepper(t, seed)
			for range 1500 {
				s.step()
			}
			s.finish()
		}()
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(message{kindGrant, 3, 4, 5, make([]byte, 8)}.appendTo(nil))
	f.Fuzz(func(t *testing.T, b []byte) {
		m, err := decode(b, 8)
		if err != nil {
			return
		}
		encoded := m.appendTo(nil)
		if again, err := decode(encoded, 8); err != nil || !bytes.Equal(again.appendTo(nil), encoded) {
			t.Errorf("%+v comes back as %+v, error %v", m, again, err)
		}
	})
}

func FuzzUnpack(f *testing.F) {
	discard, pages := func(vnode.ID, message) {}, vnode.Range(0, vnode.Limit)
	h := newHome(discard, 8)
	h.lose(vnode.Of(9))
	h.restore(1, make([]byte, 8))
	h.receive(vnode.Limit, message{kind: kindRead, page: 1, serial: 1}, time.Time{})
	h.receive(vnode.Limit+1, message{kind: kindWrite, page: 1, serial: 1}, time.Time{})
	state, _ := h.pack(pages)
	f.Add(state)
	f.Fuzz(func(t *testing.T, state []byte) {
		h := newHome(discard, 8)
		if h.unpack(state, time.Time{}) != nil {
			return
		}
		if again, err := h.pack(pages); err != nil || newHome(discard, 8).unpack(again, time.Time{}) != nil {
			t.Errorf("the pages cannot move on: %v", err)
		}
	})
}
