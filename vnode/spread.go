package vnode

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
)

// spreadTag is the tag of greetings and states.
const spreadTag = math.MaxInt32

// Spread describes IDs with state, which [Space.Serve] shares out among processes.
// Except for Drain, its functions and the handler run one at a time, on the goroutine
// that called Serve. An error from any of them ends Serve.
type Spread struct {
	// IDs is the same in every process. Only Serve may assume, release or transfer them.
	IDs Set
	// Pack takes the state of ids out of this process, and returns it.
	Pack func(ids Set) ([]byte, error)
	// Unpack takes in what Pack returned for the same ids, here or elsewhere. The state
	// is nil only for IDs that nobody has held before, and Unpack then makes their initial state.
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
	// Drain is called, on a goroutine of its own, if this process leaves and none stays to take
	// its IDs. Until it returns, the leaver goes on serving, and also takes IDs that nobody
	// holds. A leaver that holds none does not wait for it, and ends its context.
	Drain func(ctx context.Context) error
}

// Serve makes this process one of those that hold equal shares of sp.IDs, and calls handle
// with each message for its share or its Self. Processes that do not call it are clients,
// and hold none. A space has one Spread, and a process calls Serve once.
//
// Serve's own messages have the tag 2³¹−1. Send none with it, and beside Serve
// receive only the tags that sp.Tags leaves out, never [AnyTag].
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
		h.Tags = append(slices.Clone(sp.Tags), spreadTag)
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
