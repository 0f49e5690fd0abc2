package sim

import (
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/internal/space/splitbrain"
	"github.com/phx-grid/phx/internal/wire"
)

// side is a leader as its [splitbrain.Merger] acts on it.
type side struct {
	p       *process
	speaker *splitbrain.Merger
	calling bool // the roll
}

func (sd *side) Strength() splitbrain.Strength { return splitbrain.Measure(sd.p.Table().Members()) }

func (sd *side) Send(to ownership.Endpoint, n splitbrain.Message) {
	var w wire.Writer
	n.Write(&w)
	sd.p.post(frameContest, to, w, nil)
}

func (sd *side) CheckMembers() {
	sd.calling = true
	sd.p.CheckMembers()
}

func (sd *side) Dissolve() {
	s := sd.p.load
	if s.reach("weaker side dissolved"); !s.troubled && !s.restarts {
		s.violate(oneHolder, "%v leads a second side, and nobody has crashed", sd.p)
	}
	s.troubled = s.troubled || len(sd.p.Processes()) > 0
	sd.p.Dissolve()
}

// speak has a new leader look for other sides, and reports a roll call's end.
func (p *process) speak() {
	if !p.IsLeader() {
		return
	}
	if p.side == nil {
		p.side = &side{p: p}
		p.side.speaker = splitbrain.NewMerger(p.at, p.side)
		p.CheckMembers() // finds the members that died unseen
		p.hail(p.node)
		for _, r := range p.node.remotes {
			if r.present {
				p.hail(r.far)
			}
		}
	}
	if p.side.calling && p.MembersChecked() {
		p.side.calling = false
		p.side.speaker.MembersChecked()
	}
}

func (p *process) hail(n *node) {
	if p.side != nil {
		p.side.speaker.Announce(ownership.Endpoint{Node: n.id})
	}
}

// contested takes a note for one port, or with port 0 for every leader on n.
func (s *spaceLoad) contested(n *node, port uint64, from *process, note splitbrain.Message) {
	for _, p := range s.on(n) {
		if p.side != nil && (port == 0 || port == p.at.Port) {
			p.whenIn(func() { p.side.speaker.Receive(from.at, note) })
		}
	}
}
