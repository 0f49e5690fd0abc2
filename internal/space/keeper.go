package space

import (
	"slices"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

// recruiting is the last process's search for a mail holder. Its messages for IDs
// that nobody holds must wait somewhere, and the space has nobody left to
// inherit them. So a node that stays in the cluster starts a process without
// an app, which leaves again as soon as a real one has joined.
type recruiting struct {
	asked    peer.ID // zero unless we wait for an answer
	declined []peer.ID
}

// recruit asks the next node, or gives the messages up if there is none.
func (s *process) recruit() {
	rc := &s.recruiting
	if rc.asked != (peer.ID{}) {
		return
	}
	scope := s.host.members.Self().Scope // its spaces end with it
	for _, m := range s.host.members.Members() {
		stays := m.State != discovery.Leaving && !slices.Contains(rc.declined, m.ID)
		if stays && m.Scope == scope && !s.host.gone.Has(m.ID) {
			rc.asked = m.ID
			w := appendHead(nil, kindRecruit, 0, s.port)
			w.Text(s.name)
			s.host.send(m.ID, w, nil)
			return
		}
	}
	s.proc.GiveUpMail()
}

func (rc *recruiting) answered(started bool) {
	if !started {
		rc.declined = append(rc.declined, rc.asked)
	}
	rc.asked = peer.ID{}
}

func (h *Manager) recruited(by ownership.Endpoint, r *wire.Reader) error {
	name := readName(r)
	if err := r.Done(); err != nil {
		return err
	}
	reply := func(started bool) {
		w := appendHead(nil, kindRecruited, by.Port, 0)
		w.Bool(started)
		h.send(by.Node, w, nil)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.stopping {
		reply(false)
		return nil
	}
	h.keepers.Go(func() {
		s, err := h.enter(name, true, nil)
		reply(err == nil && s.sharesSide(by))
	})
	return nil
}

// replaceKeeper takes what an evicted mail holder has kept into the space that has gone on.
func (h *Manager) replaceKeeper(name string, kept *delivery.HeldMail) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closed {
		return
	}
	h.replacing++
	h.keepers.Go(func() {
		_, _ = h.enter(name, true, kept) // it fails only if the node is closed, which is a crash
		h.mu.Lock()
		defer h.mu.Unlock()
		h.replacing--
		h.changed.Raise()
	})
}

// sharesSide reports whether a leaver is on this process's side of the space.
// On another side we are no heir to it, and it must not ask again.
func (s *process) sharesSide(leaver ownership.Endpoint) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.proc.Table().Members(), func(m ownership.Member) bool { return m.Endpoint == leaver })
}
