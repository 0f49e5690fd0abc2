package vnode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"sync"

	"github.com/phx-grid/phx/internal/wire"
)

// SpreadTag is the tag of the messages of [Space.Serve] itself. Where that runs, no other
// receive may match it.
const SpreadTag = math.MaxInt32

// Spread describes IDs with state, which [Space.Serve] shares out among processes.
// Except for Drain, its functions and the handler run one at a time, on the goroutine
// that called Serve. An error from any of them ends Serve.
type Spread struct {
	// IDs is the same in every process. Only Serve may assume, release or transfer them.
	IDs Set
	// Pack takes the state of ids out of this process, and returns it.
	Pack func(ids Set) ([]byte, error)
	// Unpack takes in what Pack returned for the same ids, here or elsewhere. The state
	// is nil only for IDs that nobody has held before, and Unpack then makes their first.
	Unpack func(ids Set, state []byte) error

	// The rest is optional.

	// Tags selects the messages for the handler. The default is all.
	Tags []int
	// Batch is the most IDs for one call of Pack, whose state must be somewhat
	// below [MaxMessage]. The default is no limit.
	Batch uint64
	// Layout says, for people, what else the processes must agree on, such as the
	// state's format. A joiner with other IDs or another Layout gets an error, and no state.
	Layout string
	// Lost is called in place of Unpack for IDs whose state has gone with a crash.
	// Without it, Serve ends with an error that names them.
	Lost func(ids Set) error
	// Ready is called once, when every ID has a holder that agrees with this process.
	Ready func()
	// Drain lets a leaver go on serving for a while when no process stays to take its IDs.
	// It runs on a goroutine of its own, and the IDs are released once it has returned.
	// Until then the leaver also takes those that nobody holds.
	Drain func(ctx context.Context) error
}

// Serve makes this process one of those that hold equal shares of sp.IDs, and calls handle
// with each message for its share or its Self. Processes that do not call it are clients,
// and hold none. A space has one Spread, and a process calls Serve once.
//
// A joiner takes its share from the others, and a leaver hands its own on. Any number may
// do so at once. If no holder stays, state and messages wait in the space for the next one.
//
// Serve returns nil once the process has left, with its node or by [Space.Leave]. After
// an error, or the end of ctx, it still holds its IDs: close the space, and the others
// take them as lost.
func (s *Space) Serve(ctx context.Context, sp Spread, handle func(Message) error) error {
	switch {
	case sp.Pack == nil || sp.Unpack == nil || handle == nil:
		return errors.New("serve: Pack, Unpack and the handler must all be set")
	case sp.IDs.Empty() || !sp.IDs.Subtract(Range(0, Limit)).Empty():
		return fmt.Errorf("serve: the IDs are %v, and must be one or more below 2^62", sp.IDs)
	case !s.impl().TakeRole("serve"):
		return errors.New("serve: a process must call it only once; use another space, or close this one and open it again")
	}
	h := &holder{Spread: sp, space: s, handle: handle, served: Of(), greeted: map[ID]bool{}}
	if sp.Tags != nil {
		h.Tags = append(slices.Clone(sp.Tags), SpreadTag)
	}
	h.greetings = map[ID]string{s.Self(): sp.greeting()}

	// A leave waits only for a process that has a watcher, so there must be one before it holds any ID.
	ctx, cancel := context.WithCancel(ctx)
	next, stop := iter.Pull2(s.Watch(ctx))
	_, err, _ := next()
	h.background.Go(func() {
		defer stop()
		for watching := true; watching; {
			_, _, watching = next()
		}
	})
	for err == nil {
		err = h.round(ctx)
	}
	cancel()
	h.background.Wait()
	if h.move != nil {
		if late := h.move.finish(); errors.Is(err, ErrClosed) && late != nil {
			err = late
		}
	}
	if errors.Is(err, ErrClosed) && h.served.Empty() {
		return nil
	}
	return failed("serve", err)
}

// greeting returns what a process says to show that it serves, and what.
func (sp Spread) greeting() string {
	text := []byte("IDs")
	for lo, hi := range sp.IDs.Ranges() {
		text = fmt.Appendf(text, " [%d,%d)", lo, hi)
	}
	if sp.Layout != "" {
		text = fmt.Append(text, " as ", sp.Layout)
	}
	return string(text)
}

// holder is one call of Serve. It greets each process that holds any of the IDs, and
// answers greetings. So whoever has IDs to give knows all who would take them, and
// the ownership log tells how many each has.
type holder struct {
	Spread
	space  *Space
	handle func(Message) error

	served    Set // the IDs whose state the app has
	greeted   map[ID]bool
	greetings map[ID]string // by sender
	drained   bool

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
		case msg.Tag != SpreadTag:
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
	if err := h.space.Send(ctx, process, SpreadTag, []byte(h.greetings[self])); !errors.Is(err, ErrGone) {
		return err
	}
	return nil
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
	for _, p := range processes(members) {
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
	case h.move != nil, !leaving && !agreed:
	case (!leaving || draining) && agreed && !free.Empty() && !hasUnread:
		h.assume(ctx, free)
	case h.served.Empty(), draining:
	case count > 0:
		return index, h.give(count, func(ids Set, state []byte) error { return h.space.Transfer(ctx, ids, taker, SpreadTag, state) })
	case leaving:
		return index, h.give(h.served.Len(), func(ids Set, state []byte) error { return h.space.impl().Park(ctx, ids.spans, SpreadTag, state) })
	}
	return index, nil
}

// assume takes IDs that nobody holds. The states that were left for them come as messages.
func (h *holder) assume(ctx context.Context, ids Set) {
	own := h.greetings[h.space.Self()]
	agrees := func(labeled []byte) error {
		if theirs := wire.NewReader(labeled).Text(); theirs != own {
			return fmt.Errorf("this process has %s, but the space keeps the state of %s", own, theirs)
		}
		return nil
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

// give packs up to count IDs, and has move take them away. It labels their state with
// the greeting, since a state may wait in the space when no process is left to greet.
func (h *holder) give(count uint64, move func(ids Set, state []byte) error) error {
	ids, rest := h.served.Split(min(count, cmp.Or(h.Batch, count)))
	state, err := h.Pack(ids)
	if err != nil {
		return err
	}
	h.served = rest
	var labeled wire.Writer
	labeled.Text(h.greetings[h.space.Self()])
	labeled = append(labeled, state...)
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
	r := wire.NewReader(labeled)
	if r.Bytes(); r.Err() != nil {
		return fmt.Errorf("the IDs %v have come with a state that is not from Serve", ids)
	}
	return h.Unpack(ids, labeled[len(labeled)-r.Len():]) // never nil
}
