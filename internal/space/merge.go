package space

import (
	"maps"
	"time"

	"github.com/phx-grid/phx/internal/space/departed"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/peer"
)

// side is a registrar's process as its [splitbrain.Speaker] acts on it, under its lock.
type side struct {
	s       *process
	speaker *splitbrain.Speaker
	calling bool    // the roll
	rival   peer.ID // whose note is being handled
}

func (sd *side) Standing() splitbrain.Standing {
	standing := splitbrain.Measure(sd.s.proc.Table().Members())
	if sd.s.doubt != nil && standing.Size > 0 {
		standing.Size-- // in a tie, those who kept working go on
	}
	return standing
}

func (sd *side) Tell(to ownership.Endpoint, n splitbrain.Note) {
	w := appendHead(nil, kindContest, to.Port, sd.s.port)
	w.Text(sd.s.name)
	n.Write(&w)
	sd.s.host.send(to.Node, w, nil)
}

func (sd *side) CallRoll() {
	sd.calling = true
	sd.s.proc.CallRoll()
}

// Dissolve first tells the side's nodes where the space lives on. They may not
// know that node to be back yet, and would found the space a third time.
func (sd *side) Dissolve() {
	w := appendHead(nil, kindReferral, 0, 0)
	w.Text(sd.s.name)
	w.Peer(sd.rival)
	for _, m := range sd.s.proc.Table().Members() {
		if m.Node != sd.s.host.net.ID() {
			sd.s.host.send(m.Node, w, nil)
		}
	}
	sd.s.host.refer(sd.s.name, sd.rival)
	sd.s.proc.Dissolve()
}

// speak has a new registrar look for other sides, and reports a roll call's end.
func (s *process) speak() {
	if s.side == nil {
		s.side = &side{s: s}
		s.side.speaker = splitbrain.NewSpeaker(s.endpoint(), s.side)
		s.proc.CallRoll() // its predecessor may have been the only one to miss a member
		for _, m := range s.host.members.Members() {
			s.side.speaker.Hail(ownership.Endpoint{Node: m.ID})
		}
		s.step()
	}
	if s.side.calling && s.proc.RollCalled() {
		s.side.calling = false
		s.side.speaker.RollCalled()
	}
}

// hail looks for another side on a node that has come, or come back.
func (s *process) hail(node peer.ID) {
	s.asRegistrar(func(sd *side) { sd.speaker.Hail(ownership.Endpoint{Node: node}) })
}

// asRegistrar calls f if the process is a registrar, and reports whether it is.
func (s *process) asRegistrar(f func(*side)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.side == nil {
		return false
	}
	f(s.side)
	s.step()
	return true
}

// contested takes a note for one port, or for every registrar of a name.
func (h *Host) contested(from ownership.Endpoint, port uint64, r *wire.Reader) error {
	name, note := readName(r), splitbrain.ReadNote(r)
	if err := r.Done(); err != nil {
		return err
	}
	heard := false
	for _, s := range h.spaces() {
		if s.name == name && (port == 0 || port == s.port) {
			heard = s.asRegistrar(func(sd *side) {
				sd.rival = from.Node
				sd.speaker.Receive(from, note)
			}) || heard
		}
	}
	if port != 0 && !heard { // only registrars' ports are given out, so it has ended
		h.send(from.Node, appendHead(nil, kindAbsent, from.Port, port), nil)
	}
	return nil
}

// referral is the node that a space was lately found to live on. A search asks
// it, member or not.
type referral struct {
	node  peer.ID
	until time.Time
}

func (h *Host) referred(r *wire.Reader) error {
	name, node := readName(r), r.Peer()
	if err := r.Done(); err != nil {
		return err
	}
	h.refer(name, node)
	return nil
}

func (h *Host) refer(name string, node peer.ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(h.referrals, func(_ string, r referral) bool { return now.After(r.until) })
	if h.contactPort(name) != 0 {
		h.referrals[name] = referral{node, now.Add(departed.Grace)}
	}
}
