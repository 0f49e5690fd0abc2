package sim

import (
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// spaceRecord is what the checks know of a space: only what its apps did and saw.
type spaceRecord struct {
	messages  []*message
	transfers []*transfer
	observed  []observation
	// forked is set once living processes may have gone on as two sides.
	forked bool
	// lateStates is set once an ID is assumed before a mail holder could bring its state.
	lateStates bool
	// mailGivenUp is set once a leaver has found nobody to stay.
	mailGivenUp bool
}

type message struct {
	number int
	sender *process
	tag    int
	data   []byte
	index  uint64 // of the sender's log, when it was sent

	unread interval.Set
	unheld interval.Set // when it was sent
	// excused is the IDs for which an app has been told that it may be lost.
	excused interval.Set
	// overtaken lists who has read a later message in its place.
	overtaken []reading
}

type reading struct {
	id     uint64
	reader *process
}

type transfer struct {
	ids   interval.Set
	taker *process
	state []byte
	call  *delivery.Call
	since int // how many observations came before it
	// claims is the giver's view of the claims when it began, in the log of that founder.
	claims  [spaceIDs]ownership.Claim
	founder *process
	// excused is the IDs for which nobody can be told that the state is lost.
	excused interval.Set
}

// observation says that an app has read a message or a state for some IDs, or that
// it was told of a loss for them.
type observation struct {
	ids  interval.Set
	what int // the number of a state, or one of these
}

const readMessage, toldOfLoss = -1, -2

func (h *spaceRecord) observe(what int, ids interval.Set) {
	h.observed = append(h.observed, observation{ids, what})
}

// processFacts is what the checks know of one process.
type processFacts struct {
	founder    *process
	sawFailure bool // in its log, even before it joined
	failed     bool
	discarded  bool         // by its node, which crashed or ran out of time for its leave
	outbox     []*message   // that it sent, and that some ID has not read
	wanted     interval.Set // what it has ever asked for or been offered
	// claims is its view after its last step, and offered the claims of its own
	// that it has begun to give up.
	claims, offered [spaceIDs]ownership.Claim
	held            interval.Set
	// known is the members that it knows of, and whose end it has not been told of.
	known  []*process
	events []string // those that all members must see in the same order
	// lostEarly is the nodes that failed while it waited for its welcome. It cannot tell
	// which of their processes started after the failure, and suspects all that it then finds.
	lostEarly []*node
}

func (p *process) knows(q *process) bool {
	m := p.Table().Member(q.Self())
	return m != nil && m.Endpoint == q.at
}

// apart reports whether two processes may be on different sides.
func (p *process) apart(q *process) bool {
	return p.founder != q.founder || (p.sawFailure || q.sawFailure) && (!p.knows(q) || !q.knows(p))
}

// noteOffered records the claims that p has begun to give up.
func (p *process) noteOffered(ids interval.Set) {
	for id, c := range p.claims {
		if ids.Contains(uint64(id)) {
			p.offered[id] = c
		}
	}
}
