package vnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/phx-grid/phx/internal/wire"
)

// holder is one call of Serve. It greets each process that holds any of the IDs, and
// answers greetings. So whoever has IDs to give knows all who would take them, and
// the ownership log tells how many each has.
type holder struct {
	Spread
	space  *Space
	handle func(Message) error

	served    Set           // the IDs whose state the app has
	greeted   map[ID]bool   // the processes that this one has greeted
	greetings map[ID]string // by sender, with this process's own
	drained   bool          // whether Drain has returned

	move, drain *call // nil unless one is under way
	background  sync.WaitGroup
}

// call is Drain, or a call that moves IDs. It runs beside the loop, because two processes
// that gave to each other and read nothing meanwhile could wait for ever.
type call struct {
	returned context.Context // ends when it has
	finish   func() error    // takes its outcome, in the loop
}

func (h *holder) start(run func() error, finish func(error) error) *call {
	var err error
	returned, done := context.WithCancel(context.Background())
	h.background.Go(func() { err = run(); done() })
	return &call{returned, func() error { return finish(err) }}
}

// finishCalls takes the outcomes of the calls that have returned.
func (h *holder) finishCalls() (err error) {
	if c := h.move; c != nil && c.returned.Err() != nil {
		h.move, err = nil, c.finish()
	}
	if c := h.drain; c != nil && c.returned.Err() != nil {
		h.drain, err = nil, cmp.Or(err, c.finish())
	}
	return err
}

// round starts the next move, if one is due, and handles messages until anything happens that may call for another.
func (h *holder) round(ctx context.Context) error {
	if err := h.finishCalls(); err != nil {
		return err
	}
	index, err := h.plan(ctx)
	if err != nil {
		return err
	}
	round, interrupt := context.WithCancel(ctx)
	defer interrupt()
	h.background.Go(func() { h.space.impl().AwaitEntry(round, index); interrupt() })
	for _, c := range []*call{h.move, h.drain} {
		if c != nil {
			defer context.AfterFunc(c.returned, interrupt)()
		}
	}
	match := Match{Tags: h.Tags, To: h.served.Union(Of(h.space.Self()))}
	for {
		msg, err := h.space.RecvMatch(round, match)
		switch {
		case errors.Is(err, context.Canceled):
			return ctx.Err()
		case err != nil:
			return err
		case msg.Tag != spreadTag:
			if err := h.handle(msg); err != nil {
				return err
			}
		case msg.Moved.Empty():
			h.greetings[msg.From] = string(msg.Data)
			return h.greet(ctx, msg.From)
		default: // Moved is Whole, as only IDs whose state was read move on, and free ones are assumed together
			return h.unpack(msg.Moved, msg.Data)
		}
	}
}

func (h *holder) greet(ctx context.Context, process ID) error {
	self := h.space.Self()
	if process == self || h.greeted[process] {
		return nil
	}
	h.greeted[process] = true
	if err := h.space.Send(ctx, process, spreadTag, []byte(h.greetings[self])); !errors.Is(err, ErrGone) {
		return err
	}
	return nil
}

// forgetDeparted keeps a holder that outlives many processes from growing.
func (h *holder) forgetDeparted(self ID, present []Process) {
	known := map[ID]bool{self: true}
	for _, p := range present {
		known[p.Self] = true
	}
	maps.DeleteFunc(h.greeted, func(process ID, _ bool) bool { return !known[process] })
	maps.DeleteFunc(h.greetings, func(process ID, _ string) bool { return !known[process] })
}

// plan acts on who holds what, and returns the index of the last entry of the log that it went by.
func (h *holder) plan(ctx context.Context) (index uint64, _ error) {
	self := h.space.Self()
	index, members, holdings := h.space.impl().Holdings(h.IDs.spans)
	free, counts := h.IDs, map[ID]uint64{}
	for _, held := range holdings {
		free, counts[ID(held.Holder)] = free.Subtract(newSet(held.IDs)), held.IDs.Len()
	}
	var shares []share
	leaving, agreed := false, true // agreed: with all who hold IDs
	present := processes(members)
	h.forgetDeparted(self, present)
	for _, p := range present {
		leaving = leaving || p.Self == self && p.Leaving
		theirs, answered := h.greetings[p.Self]
		if theirs == h.greetings[self] {
			shares = append(shares, share{p.Self, counts[p.Self], p.Leaving})
		} else if counts[p.Self] > 0 {
			if err := h.greet(ctx, p.Self); err != nil {
				return 0, err
			}
			if agreed = false; answered && counts[self] == 0 {
				return 0, fmt.Errorf("this process has %s, but the one on %s has %s", h.greetings[self], p.Name, theirs)
			}
		}
	}
	if ready := h.Ready; ready != nil && agreed && free.Empty() {
		h.Ready = nil
		ready()
	}
	// What Drain waits for may need any ID, also one whose holder has just crashed.
	draining := leaving && h.Drain != nil && !h.drained && !slices.ContainsFunc(shares, func(s share) bool { return !s.leaving })
	if draining && h.drain == nil {
		h.drain = h.start(func() error { return h.Drain(ctx) }, func(err error) error { h.drained = true; return err })
	}
	// The space refuses more states to a process that has many unread.
	hasUnread := counts[self] > h.served.Len()
	switch taker, count := nextMove(self, shares); {
	case h.move != nil, !leaving && !agreed: // one move at a time, and none before the holders have answered
	case (!leaving || draining) && agreed && !free.Empty() && !hasUnread:
		h.assume(ctx, free)
	case h.served.Empty(), draining: // nothing to give, or not yet
	case count > 0:
		return index, h.give(count, func(ids Set, state []byte) error { return h.space.Transfer(ctx, ids, taker, spreadTag, state) })
	case leaving: // and nobody stays
		return index, h.give(h.served.Len(), func(ids Set, state []byte) error { return h.space.impl().Park(ctx, ids.spans, spreadTag, state) })
	}
	return index, nil
}

// assume takes IDs that nobody holds. The states that were left for them come as messages.
func (h *holder) assume(ctx context.Context, ids Set) {
	own := h.greetings[h.space.Self()]
	agrees := func(labeled []byte) error {
		theirs, _, err := cutLabel(labeled)
		if err == nil && theirs != own {
			return fmt.Errorf("this process has %s, but the space keeps the state of %s", own, theirs)
		}
		return err
	}
	var fresh, lost Set
	h.move = h.start(func() (err error) {
		fresh.spans, lost.spans, err = h.space.impl().Adopt(ctx, ids.spans, agrees)
		return err
	}, func(err error) error {
		if errors.Is(err, ErrHeld) { // another process was quicker
			return nil
		}
		if err == nil && !fresh.Empty() {
			err = h.Unpack(fresh, nil)
		}
		if h.served = h.served.Union(fresh).Union(lost); err != nil || lost.Empty() {
			return err
		}
		if h.Lost == nil {
			return fmt.Errorf("the state of IDs %v has gone with a process that did not hand it over", lost)
		}
		return h.Lost(lost)
	})
}

// give packs up to count IDs, and has move take them away.
func (h *holder) give(count uint64, move func(ids Set, state []byte) error) error {
	ids, rest := h.served.Split(min(count, cmp.Or(h.Batch, count)))
	state, err := h.Pack(ids)
	if err != nil {
		return err
	}
	h.served = rest
	labeled := withLabel(h.greetings[h.space.Self()], state)
	h.move = h.start(func() error { return move(ids, labeled) }, func(err error) error {
		switch {
		case err == nil, errors.Is(err, ErrLost): // whoever assumes them next learns of the loss
			return nil
		case errors.Is(err, ErrGone):
			return h.unpack(ids, labeled)
		}
		return errors.Join(fmt.Errorf("hand IDs %v over: %w", ids, err), h.unpack(ids, labeled))
	})
	return nil
}

// unpack takes in what give has made.
func (h *holder) unpack(ids Set, labeled []byte) error {
	h.served = h.served.Union(ids)
	_, state, err := cutLabel(labeled)
	if err != nil {
		return fmt.Errorf("take the IDs %v: %w", ids, err)
	}
	return h.Unpack(ids, state)
}

// withLabel puts a greeting before a state, which may wait in the space when no process is left to greet.
func withLabel(greeting string, state []byte) []byte {
	var w wire.Writer
	w.Text(greeting)
	return append(w, state...)
}

// cutLabel undoes withLabel. The state is never nil, which would stand for new IDs.
func cutLabel(labeled []byte) (greeting string, state []byte, _ error) {
	r := wire.NewReader(labeled)
	if greeting = r.Text(); r.Err() != nil {
		return "", nil, errors.New("the state of the IDs is not from Serve")
	}
	return greeting, labeled[len(labeled)-r.Len():], nil
}
