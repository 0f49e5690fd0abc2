package space

import (
	"github.com/phx-grid/phx/internal/contest"
	"github.com/phx-grid/phx/internal/ledger"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/wire"
)

// side is a registrar's Space as its [contest.Speaker] acts on it, under its lock.
type side struct {
	s       *Space
	speaker *contest.Speaker
	calling bool // the roll
}

func (sd *side) Standing() contest.Standing {
	standing := contest.Measure(sd.s.proc.Table().Members())
	if sd.s.doubt != nil && standing.Size > 0 {
		standing.Size-- // in a tie, those who kept working go on
	}
	return standing
}

func (sd *side) Tell(to ledger.Endpoint, n contest.Note) {
	w := appendHead(nil, kindContest, to.Port, sd.s.port)
	w.Text(sd.s.name)
	n.Write(&w)
	sd.s.host.send(to.Node, w, nil)
}

func (sd *side) CallRoll() {
	sd.calling = true
	sd.s.proc.CallRoll()
}

func (sd *side) Dissolve() { sd.s.proc.Dissolve() }

// speak has a new registrar look for other sides, and reports a roll call's end.
func (s *Space) speak() {
	if s.name == "" || !s.proc.Leads() {
		return
	}
	if s.side == nil {
		s.side = &side{s: s}
		s.side.speaker = contest.NewSpeaker(s.endpoint(), s.side)
		s.proc.CallRoll() // its predecessor may have been the only one to miss a member
		for _, m := range s.host.members.Members() {
			s.side.speaker.Hail(ledger.Endpoint{Node: m.ID})
		}
	}
	if s.side.calling && s.proc.RollCalled() {
		s.side.calling = false
		s.side.speaker.RollCalled()
	}
}

// hail looks for another side on a node that has come, or come back.
func (s *Space) hail(node peer.ID) {
	s.withSpeaker(func(speaker *contest.Speaker) { speaker.Hail(ledger.Endpoint{Node: node}) })
}

// withSpeaker calls f if the process is a registrar, and reports whether it is.
func (s *Space) withSpeaker(f func(*contest.Speaker)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended || s.side == nil {
		return false
	}
	f(s.side.speaker)
	s.step()
	return true
}

// contested takes a note for one port, or for every registrar of a name.
func (h *Host) contested(from ledger.Endpoint, port uint64, r *wire.Reader) error {
	name, note := readName(r), contest.ReadNote(r)
	if err := r.Done(); err != nil {
		return err
	}
	heard := false
	for _, s := range h.spaces() {
		if s.name == name && (port == 0 || port == s.port) {
			heard = s.withSpeaker(func(speaker *contest.Speaker) { speaker.Receive(from, note) }) || heard
		}
	}
	if port != 0 && !heard { // only registrars' ports are given out, so it has ended
		h.send(from.Node, appendHead(nil, kindAbsent, from.Port, port), nil)
	}
	return nil
}
