package delivery

import (
	"errors"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

var errTooManyClaims = fmt.Errorf("the space's IDs would be held in more than %d intervals: assume and move them in ranges", ownership.MaxClaims)

var errTooManyStates = errors.New("the IDs have unread states, and this process is at its limit of those: receive some first, or also assume the IDs that it keeps them for")

// claims is what this process holds, and has asked to hold or let go.
type claims struct {
	// By the log, this process has the IDs in held and in parting. The app no longer holds
	// those that are parting, but their mail stays until the log agrees, since a transfer may yet fail.
	held, parting interval.Map[bool]
	heldSet       interval.Set          // a copy of held, or nil until one is needed
	asked         map[uint64]*claimCall // by request number
	gathering     map[uint64]*claimCall // by stamp
	lastUsed      holding               // by a message that has come
}

// tenure is how this process has an ID.
type tenure int

const (
	notOurs tenure = iota
	ours
	parting
)

func (p *Process) setTenure(ids interval.Set, t tenure) {
	p.claims.held.Put(ids, t == ours)
	p.claims.parting.Put(ids, t == parting)
	p.claims.heldSet = nil
	for _, st := range p.statesOf(ids) {
		p.place(st)
	}
}

type claimCall struct {
	Call
	ids       interval.Set
	retracted bool
	no        uint64 // of its latest request
	// An Assume of IDs with stored states is refused at first, by the entry stamp.
	// It gathers copies for the IDs unread, until no fence is awaited, and asks again.
	stamp   uint64
	states  []state
	unread  interval.Set
	awaited int
	check   func(state []byte) error // see [Process.AssumeIf]
}

// Held returns the IDs that the app holds.
func (p *Process) Held() interval.Set {
	if p.claims.heldSet == nil {
		p.claims.heldSet = p.claims.held.Among(ownership.Claimable)
	}
	return p.claims.heldSet
}

// holds reports whether the app holds id.
func (p *Process) holds(id uint64) bool {
	held, _ := p.claims.held.At(id)
	return held
}

// mailWaits reports whether the mail of id waits for a transfer, a release or a state.
func (p *Process) mailWaits(id uint64) bool {
	if p.claims.parting.Empty() && p.transfers.unread.Empty() {
		return false
	}
	isParting, _ := p.claims.parting.At(id)
	states, _ := p.transfers.unread.At(id)
	return isParting || states != nil
}

// receivable returns those of ids whose mail does not wait.
func (p *Process) receivable(ids interval.Set) interval.Set {
	if p.claims.parting.Empty() && p.transfers.unread.Empty() {
		return ids
	}
	return ids.Subtract(p.claims.parting.Among(ids)).Subtract(p.transfers.unread.Among(ids))
}

// HoldsNothing reports whether the process holds no ID, not even one that is on
// its way out or in, and its transfers have ended.
func (p *Process) HoldsNothing() bool {
	return p.claims.held.Empty() && p.claims.parting.Empty() && len(p.transfers.taking)+len(p.claims.asked)+len(p.claims.gathering) == 0 &&
		!p.awaitsFence(func(f fence) bool { return f.transfer != nil })
}

// Assume asks for ids. Until the call is done, retract withdraws the request:
// the app then never holds them.
func (p *Process) Assume(ids interval.Set) (call *Call, retract func()) {
	return p.AssumeIf(ids, nil)
}

// AssumeIf is Assume that first shows check each state that is stored for ids. An error
// ends the call, and leaves the IDs and their states as they were. check may be nil.
func (p *Process) AssumeIf(ids interval.Set, check func(state []byte) error) (call *Call, retract func()) {
	c := &claimCall{ids: ids, check: check}
	p.ask(c, ownership.Assume)
	p.settle()
	return &c.Call, func() {
		c.retracted = true
		p.log.Submit(ownership.Request{Op: ownership.Retract, IDs: ids, Ref: c.no, Unread: c.unread})
		p.settle()
	}
}

// Release lets go of ids. The app stops holding them at once, and the call
// ends when others can assume them.
func (p *Process) Release(ids interval.Set) (*Call, error) {
	if err := p.part(ids); err != nil {
		return nil, err
	}
	return p.release(ids), nil
}

// Park is Release that leaves a state with ids, which their next holder reads as that of a transfer.
func (p *Process) Park(ids interval.Set, tag int, data []byte) (*Call, error) {
	if err := p.part(ids); err != nil {
		return nil, err
	}
	p.keepStates([]state{{from: p.self, tag: tag, data: data, whole: ids, ids: ids}}, ids)
	return p.release(ids), nil
}

func (p *Process) release(ids interval.Set) *Call {
	c := &claimCall{ids: ids, unread: p.transfers.unread.Among(ids)}
	p.ask(c, ownership.Release)
	p.settle()
	return &c.Call
}

func (p *Process) part(ids interval.Set) error {
	if missing := ids.Subtract(p.claims.held.Among(ids)); !missing.Empty() {
		return fmt.Errorf("IDs %v: %w", missing, ErrNotHeld)
	}
	// The log cannot refuse a release, so the table's size is checked beforehand.
	table := p.log.Claims()
	if table.Cuts(ids) > 0 && table.Intervals()+2*(p.claims.parting.Intervals()+len(ids)) > ownership.MaxClaims {
		return errTooManyClaims
	}
	p.setTenure(ids, parting)
	return nil
}

func (p *Process) ask(c *claimCall, op ownership.Op) {
	c.no = p.log.Submit(ownership.Request{Op: op, IDs: c.ids, Ref: c.stamp, Unread: c.unread})
	p.claims.asked[c.no] = c
}

// gather waits for the copies that a refused Assume lacks. Those who store the
// states send them on seeing the refusal, and so before they answer a fence.
func (p *Process) gather(call *claimCall, stored []ownership.HolderIDs) {
	bringsMore := slices.ContainsFunc(stored, func(h ownership.HolderIDs) bool { return h.Holder != p.self })
	if bringsMore && p.stateBytesBeside(call.ids) >= p.limits.Total {
		p.finish(&call.Call, errTooManyStates)
		return
	}
	call.stamp, call.states, call.unread, call.awaited = p.log.Index(), nil, nil, len(stored)+1
	p.claims.gathering[call.stamp] = call
	for _, h := range stored {
		p.sendFence(p.peer(h.Holder), fence{assume: call})
	}
	p.gathered(call)
}

func (p *Process) gathered(call *claimCall) {
	if call.awaited--; call.awaited > 0 {
		return
	}
	if delete(p.claims.gathering, call.stamp); call.retracted || p.exit.phase >= closing {
		return
	}
	if call.check != nil {
		for _, st := range call.states {
			if err := call.check(st.data); err != nil {
				p.finish(&call.Call, err)
				return
			}
		}
	}
	p.ask(call, ownership.Assume)
}

// requestDecided takes the log's verdict on a request of ours.
func (p *Process) requestDecided(c ownership.Change) {
	call := p.claims.asked[c.No]
	delete(p.claims.asked, c.No)
	switch c.Op {
	case ownership.Join:
		if c.Granted { // otherwise the joiner will see this process end
			p.news.Admitted = append(p.news.Admitted, Admission{c.Member.Endpoint, p.log.Snapshot()})
		}
	case ownership.Restore:
		if len(p.Processes()) > 0 {
			p.dissolution.untold = nil
		}
	case ownership.Assume:
		if c.Again {
			p.gather(call, c.Stored)
			return
		}
		if !c.Granted {
			p.finish(&call.Call, p.whyRefused(c.IDs))
			return
		}
		p.setTenure(c.IDs, ours)
		p.keepStates(call.states, c.IDs)
		call.Stateless, call.Fresh = c.IDs.Subtract(c.Unread), c.Fresh
		if call.states = nil; call.retracted {
			p.setTenure(c.IDs, parting)
		}
		p.finish(&call.Call, nil)
	case ownership.Release:
		p.finish(&call.Call, nil)
	case ownership.Take, ownership.Store:
		p.takeDecided(c)
	case ownership.ReleaseAll:
		p.exit.phase = handingOff
	default:
	}
}

// claimRevoked follows the log in ending our claim to ids. The change may also
// grant them to us anew.
func (p *Process) claimRevoked(ids interval.Set, c ownership.Change) {
	p.dropMail(ids)
	if renewed := c.Op == ownership.Take && c.By == p.self; renewed {
		p.setTenure(ids, ours)
	} else {
		p.setTenure(ids, notOurs)
		p.dropStates(ids.Subtract(c.Unread))
	}
	p.transferDecided(ids, c)
	p.news.Calls = true
}

func (p *Process) whyRefused(ids interval.Set) error {
	held := p.log.ByHolder(ids)
	if len(held) == 0 {
		return errTooManyClaims
	}
	holder := "this process"
	if held[0].Holder != p.self {
		holder = "the process on " + p.log.Member(held[0].Holder).Name
	}
	return fmt.Errorf("IDs %v: %w by %s", held[0].IDs, ErrHeld, holder)
}
