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

// side is a leader's process as its [splitbrain.Merger] acts on it, under its lock.
type side struct {
	s       *process
	merger  *splitbrain.Merger
	calling bool    // the roll
	rival   peer.ID // whose note is being handled
}

func (sd *side) Strength() splitbrain.Strength {
	standing := splitbrain.Measure(sd.s.proc.Table().Members())
	if sd.s.doubt != nil && standing.Size > 0 {
		standing.Size-- // in a tie, those who kept working go on
	}
	return standing
}

func (sd *side) Send(to ownership.Endpoint, n splitbrain.Message) {
	w := appendHead(nil, kindContest, to.Port, sd.s.port)
	w.Text(sd.s.name)
	n.Write(&w)
	sd.s.host.send(to.Node, w, nil)
}

func (sd *side) CheckMembers() {
	sd.calling = true
	sd.s.proc.CheckMembers()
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

// speak has a new leader look for other sides, and reports a roll call's end.
func (s *process) speak() {
	if s.side == nil {
		s.side = &side{s: s}
		s.side.merger = splitbrain.NewMerger(s.endpoint(), s.side)
		s.proc.CheckMembers() // its predecessor may have been the only one to miss a member
		for _, m := range s.host.members.Members() {
			s.side.merger.Announce(ownership.Endpoint{Node: m.ID})
		}
		s.step()
	}
	if s.side.calling && s.proc.MembersChecked() {
		s.side.calling = false
		s.side.merger.MembersChecked()
	}
}

// hail looks for another side on a node that has come, or come back.
func (s *process) hail(node peer.ID) {
	s.asLeader(func(sd *side) { sd.merger.Announce(ownership.Endpoint{Node: node}) })
}

// asLeader calls f if the process is a leader, and reports whether it is.
func (s *process) asLeader(f func(*side)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.side == nil {
		return false
	}
	f(s.side)
	s.step()
	return true
}

// contested takes a note for one port, or for every leader of a name.
func (h *Manager) contested(from ownership.Endpoint, port uint64, r *wire.Reader) error {
	name, note := readName(r), splitbrain.ReadNote(r)
	if err := r.Done(); err != nil {
		return err
	}
	heard := false
	for _, s := range h.spaces() {
		if s.name == name && (port == 0 || port == s.port) {
			heard = s.asLeader(func(sd *side) {
				sd.rival = from.Node
				sd.merger.Receive(from, note)
			}) || heard
		}
	}
	if port != 0 && !heard { // only leaders' ports are given out, so it has ended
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

func (h *Manager) referred(r *wire.Reader) error {
	name, node := readName(r), r.Peer()
	if err := r.Done(); err != nil {
		return err
	}
	h.refer(name, node)
	return nil
}

func (h *Manager) refer(name string, node peer.ID) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(h.referrals, func(_ string, r referral) bool { return now.After(r.until) })
	if h.contactPort(name) != 0 {
		h.referrals[name] = referral{node, now.Add(departed.Grace)}
	}
}
