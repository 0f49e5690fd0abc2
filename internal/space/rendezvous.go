package space

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// maxName is the longest name of a space, in bytes.
	maxName = 255
	// probesKept is how many probes a node remembers, to introduce searchers.
	probesKept = 64
	// maxIntroductions is how many other searchers one answer names.
	maxIntroductions = 16
)

// rendezvous finds a space by its name, with no directory that could be lost:
// a searcher asks every member, and founds the space if none is in it.
//
// So that two never found the same name, searches for it take turns, by the
// mutual exclusion of Ricart and Agrawala: a searcher withholds its answer from
// later ones until it is in. Searchers who have only just joined the cluster may
// not know each other, so an answer also names those who asked before.
type rendezvous struct {
	clock     uint64 // Lamport's
	searches  map[string]*search
	referrals map[string]referral
	probes    []probe // the latest, oldest first
}

type probe struct {
	name string
	node peer.ID
}

type search struct {
	stamp    uint64
	answered map[peer.ID]bool // by all that were asked
	contact  ownership.Endpoint
	// entering is set once all have answered. From then on every prober waits.
	entering bool
	withheld []peer.ID
}

// Open returns a new handle on this node's process of the named space, and
// starts one if there is none.
func (h *Manager) Open(name string) (*Space, error) {
	if name == "" || len(name) > maxName {
		return nil, fmt.Errorf("open a space: its name must have 1 to %d bytes, not %d", maxName, len(name))
	}
	for {
		s, err := h.enter(name, false, nil)
		if err != nil {
			return nil, fmt.Errorf("open space %q: %w", name, err)
		}
		if handle := s.attach(); handle != nil {
			return handle, nil
		}
	}
}

func readName(r *wire.Reader) string {
	name := r.Bytes()
	if len(name) == 0 || len(name) > maxName {
		r.Fail()
		return ""
	}
	return string(name)
}

func (h *Manager) enter(name string, mailHolder bool, kept *delivery.HeldMail) (*process, error) {
	for {
		s, contact, err := h.find(name, mailHolder, kept)
		if s != nil || err != nil {
			return s, err
		}
		s, err = h.newSpace(name, mailHolder, kept)
		switch {
		case err != nil:
		case contact.Port == 0:
			s.found()
		case !s.join(contact): // it has left since it answered
			s = nil
		}
		h.endSearch(name)
		if s != nil || err != nil {
			return s, err
		}
	}
}

// find returns a process of ours that will do, or else runs a search, which the
// caller must end. The contact is zero if nobody is in the space.
func (h *Manager) find(name string, mailHolder bool, kept *delivery.HeldMail) (*process, ownership.Endpoint, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.changed.Await(&h.mu, func() bool { return h.searches[name] == nil })
	for _, s := range h.ports {
		if s.name == name && kept == nil && (mailHolder || !s.mailHolder) && !s.closing.Load() {
			return s, ownership.Endpoint{}, nil
		}
	}
	if err := h.refusal(kept); err != nil {
		return nil, ownership.Endpoint{}, err
	}
	h.clock++
	sr := &search{stamp: h.clock, answered: map[peer.ID]bool{h.net.ID(): true}}
	sr.contact = ownership.Endpoint{Node: h.net.ID(), Port: h.contactPort(name)}
	h.searches[name] = sr
	if r := h.referrals[name]; time.Now().Before(r.until) && r.node != h.net.ID() && !h.net.HasLeft(r.node) {
		h.probe(name, sr, r.node)
	}
	for _, m := range h.members.Members() {
		h.ask(name, sr, m.ID)
	}
	for _, node := range h.probers(name) {
		h.ask(name, sr, node)
	}
	h.changed.Await(&h.mu, func() bool {
		for _, answered := range sr.answered {
			if !answered {
				return h.closed || h.stopping && kept == nil
			}
		}
		return true
	})
	sr.entering = true
	return nil, sr.contact, nil
}

func (h *Manager) endSearch(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sr := h.searches[name]
	delete(h.searches, name)
	for _, node := range sr.withheld {
		h.answer(name, node)
	}
	h.changed.Raise()
}

// stopAwaiting writes off the answers of a node that is gone. It may be back
// before a search looks again, but the probe or the answer is lost.
func (h *Manager) stopAwaiting(node peer.ID) {
	for _, sr := range h.searches {
		if _, asked := sr.answered[node]; asked {
			sr.answered[node] = true
		}
	}
	h.changed.Raise()
}

func (h *Manager) ask(name string, sr *search, node peer.ID) {
	if _, asked := sr.answered[node]; !asked && !h.gone.Has(node) && !sr.entering {
		h.probe(name, sr, node)
	}
}

func (h *Manager) probe(name string, sr *search, node peer.ID) {
	sr.answered[node] = false
	w := appendHead(nil, kindProbe, 0, 0)
	w.Uint(sr.stamp)
	w.Text(name)
	h.send(node, w, nil)
}

func (h *Manager) probed(node peer.ID, r *wire.Reader) error {
	stamp, name := r.Uint(), readName(r)
	if err := r.Done(); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock = max(h.clock, stamp)
	sr := h.searches[name]
	if sr != nil && (sr.entering || sr.stamp < stamp || sr.stamp == stamp && h.net.ID().Compare(node) < 0) {
		sr.withheld = append(sr.withheld, node)
		return nil
	}
	h.answer(name, node)
	if sr != nil { // it goes first, so we need its answer to a probe that it has yet to get
		if sr.answered[node] {
			delete(sr.answered, node)
		}
		h.ask(name, sr, node)
	}
	return nil
}

func (h *Manager) answer(name string, node peer.ID) {
	w := appendHead(nil, kindAnswer, 0, 0)
	w.Uint(h.clock)
	w.Text(name)
	w.Uint(h.contactPort(name))
	others := h.probers(name)
	w.Count(len(others))
	for _, other := range others {
		w.Peer(other)
	}
	h.send(node, w, nil)

	h.probes = slices.DeleteFunc(h.probes, func(p probe) bool { return p == probe{name, node} })
	h.probes = append(h.probes[max(0, len(h.probes)+1-probesKept):], probe{name, node})
}

// contactPort returns the port of our newest process in the space, or 0.
func (h *Manager) contactPort(name string) (port uint64) {
	for _, s := range h.ports {
		if s.name == name {
			port = max(port, s.port)
		}
	}
	return port
}

// probers returns the nodes that have lately searched for name, and are not gone.
func (h *Manager) probers(name string) (nodes []peer.ID) {
	for _, p := range slices.Backward(h.probes) {
		if p.name == name && !h.gone.Has(p.node) && len(nodes) < maxIntroductions {
			nodes = append(nodes, p.node)
		}
	}
	return nodes
}

func (h *Manager) answered(node peer.ID, r *wire.Reader) error {
	clock, name, port := r.Uint(), readName(r), r.Uint()
	var others []peer.ID
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		if others = append(others, r.Peer()); n > maxIntroductions {
			r.Fail()
		}
	}
	if err := r.Done(); err != nil {
		return err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.clock = max(h.clock, clock)
	sr := h.searches[name]
	if sr == nil {
		return nil
	}
	sr.answered[node] = true
	if port != 0 {
		sr.contact = ownership.Endpoint{Node: node, Port: port}
	}
	for _, other := range others {
		h.ask(name, sr, other)
	}
	h.changed.Raise()
	return nil
}
