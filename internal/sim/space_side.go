package sim

import (
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/internal/wire"
)

// side is a registrar as its [splitbrain.Speaker] acts on it.
type side struct {
	p       *process
	speaker *splitbrain.Speaker
	calling bool // the roll
}

func (sd *side) Standing() splitbrain.Standing { return splitbrain.Measure(sd.p.Table().Members()) }

func (sd *side) Tell(to ownership.Endpoint, n splitbrain.Note) {
	var w wire.Writer
	n.Write(&w)
	sd.p.post(frameContest, to, w, nil)
}

func (sd *side) CallRoll() {
	sd.calling = true
	sd.p.CallRoll()
}

func (sd *side) Dissolve() {
	sd.p.load.reach("weaker side dissolved")
	sd.p.load.troubled = true
	sd.p.Dissolve()
}

// speak has a new registrar look for other sides, and reports a roll call's end.
func (p *process) speak() {
	if !p.Leads() {
		return
	}
	if p.side == nil {
		p.side = &side{p: p}
		p.side.speaker = splitbrain.NewSpeaker(p.at, p.side)
		p.CallRoll() // finds the members that died unseen
		p.hail(p.node)
		for _, r := range p.node.remotes {
			if r.present {
				p.hail(r.far)
			}
		}
	}
	if p.side.calling && p.RollCalled() {
		p.side.calling = false
		p.side.speaker.RollCalled()
	}
}

func (p *process) hail(n *node) {
	if p.side != nil {
		p.side.speaker.Hail(ownership.Endpoint{Node: n.id})
	}
}

// contested takes a note for one port, or with port 0 for every registrar on n.
func (s *spaceLoad) contested(n *node, port uint64, from *process, note splitbrain.Note) {
	for _, p := range s.on(n) {
		if p.side != nil && (port == 0 || port == p.at.Port) {
			p.whenIn(func() { p.side.speaker.Receive(from.at, note) })
		}
	}
}
