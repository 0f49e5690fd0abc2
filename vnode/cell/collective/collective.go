// Package collective has operations in which a group of cells takes part:
// broadcast, barrier, reductions, gather and all-to-all. They go on while cells
// move, and through recoveries.
//
// An app passes its plan through [Using], and its handlers may then call the rest.
// No call waits. The result comes later as a message from the cell to itself, with
// the call's tag. Like Send, a call copies its data.
//
// Except for [Broadcast], every cell of the group makes the call. For one group and
// tag, all must make the same calls in the same order. Several may be under way, and
// the results of like calls arrive in their order. A call that breaks these rules
// fails the job where that can be seen.
//
// Data is combined in the order of a binomial tree over the group's IDs. That does not
// depend on where the cells are, and so neither do the bits of a floating-point sum. In a
// group of n, no cell receives from more than about log₂ n others.
//
// These messages keep their order with the app's own. So do not put one off as
// [cell.Later] until a collective has ended, unless it was sent after that end.
//
// In the source, collective.go and reduction.go have the calls, member.go the cell that
// wraps the app's, and series.go its calls under way. tree.go, with partials.go, and
// alltoall.go have the two algorithms. packet.go and state.go have the encodings.
package collective

import (
	"errors"
	"fmt"
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// tagProtocol is the tag of all messages between members.
const tagProtocol = math.MinInt32

// Using returns the plan with cells that may call this package, and make the given
// reductions. It panics if two of those have one tag. The package reserves the tag -2^31.
func Using(plan cell.Plan, reducers ...Reducer) cell.Plan {
	table := reductions{}
	for _, r := range reducers {
		r.addTo(table)
	}
	if plan.New != nil {
		plan.New = (&shared{plan, table}).newMember
	}
	return plan
}

// With is [Using] for an app whose reductions are all of bytes.
//
// Deprecated: Use [Using], which takes the same arguments.
func With(plan cell.Plan, ops Ops) cell.Plan { return Using(plan, ops) }

// Broadcast gives data to each cell of the group. Only the sender calls it, and need
// not be in the group. All get a group's broadcasts in the same order.
//
// Unlike with Multicast, the sender's node does not send a copy to every other.
func Broadcast(ctx cell.Context, group vnode.Set, tag int, data []byte) {
	if !group.Empty() {
		h := contextOf(ctx)
		cell.Give(h.Context, nth(group, 0), tagProtocol, appendPacket(nil, h.member.format, down, &call{}, keyOf(group, tag), data))
	}
}

// Barrier gives each cell of the group an empty message, once all have called it.
func Barrier(ctx cell.Context, group vnode.Set, tag int) {
	begin(ctx, group, tag, request{kind: barrier}, nil)
}

// Reduce gives root the data of all cells, combined by the tag's [Op]. For numbers,
// use a [Reduction].
func Reduce(ctx cell.Context, group vnode.Set, root vnode.ID, tag int, data []byte) {
	begin(ctx, group, tag, request{kind: reduce, root: root}, data)
}

// AllReduce is [Reduce] with the same result for every cell of the group.
func AllReduce(ctx cell.Context, group vnode.Set, tag int, data []byte) {
	begin(ctx, group, tag, request{kind: allReduce}, data)
}

// Gather gives root the data of all cells, for [Parts] to take apart.
func Gather(ctx cell.Context, group vnode.Set, root vnode.ID, tag int, data []byte) {
	begin(ctx, group, tag, request{kind: gather, root: root}, appendPart(nil, data))
}

// AllToAll sends parts[i] to the group's cell with the i-th lowest ID. Each cell gets
// what all have sent it, for [Parts] to take apart.
//
// Small parts are bundled, so that a cell in a group of n sends about log₂ n messages.
// A part of over 1 KiB goes straight to its cell.
func AllToAll(ctx cell.Context, group vnode.Set, tag int, parts [][]byte) {
	if uint64(len(parts)) != group.Len() {
		panic(fmt.Sprintf("collective: AllToAll has %d parts for a group of %d", len(parts), group.Len()))
	}
	begin(ctx, group, tag, request{kind: allToAll}, parts...)
}

// Parts takes apart the result of [Gather] or [AllToAll], in the order of the
// senders' IDs. The parts share data's memory.
func Parts(data []byte) (parts [][]byte) {
	for len(data) > 0 {
		var part []byte
		part, data = cutPart(data)
		parts = append(parts, part)
	}
	return parts
}

// request is a call as the app makes it.
type request struct {
	kind    kind
	root    vnode.ID
	through Reducer // the Reduction whose method was called, if any
}

// begin makes a call, unless one has failed. Only an all-to-all has more than one part.
func begin(ctx cell.Context, group vnode.Set, tag int, r request, parts ...[]byte) {
	h := contextOf(ctx)
	if h.err != nil {
		return
	}
	s, err := h.member.check(group, tag, r)
	switch {
	case err != nil:
		h.err = fmt.Errorf("%v with tag %d: %w", r.kind, tag, err)
		return
	case r.kind == allToAll:
		s.calls.push(call{Kind: allToAll, Slots: s.fillSlots(parts)})
	default:
		s.start(r.kind, r.root, parts[0])
	}
	h.err = s.advance()
}

// check returns the series of a call that keeps to the rules.
func (m *member) check(group vnode.Set, tag int, r request) (*series, error) {
	switch {
	case !group.Contains(m.id):
		return nil, errors.New("the cell is not in the group " + group.String())
	case (r.kind == reduce || r.kind == gather) && !group.Contains(r.root):
		return nil, fmt.Errorf("the root %d is not in the group %s", r.root, group.String())
	}
	s, err := m.seriesOfCall(group, tag)
	switch {
	case err != nil || !r.kind.reduces():
	case s.reduction.op == nil:
		err = errors.New("the plan was given no Op or Reduction for that tag; pass one to collective.Using")
	case s.reduction.typed != r.through:
		err = errors.New("the plan has another Op or Reduction for that tag; make the call with the one that collective.Using was given")
	}
	return s, err
}

func contextOf(ctx cell.Context) *handlerContext {
	h, ok := ctx.(*handlerContext)
	if !ok {
		panic("collective: the app's plan must go through collective.Using, and a call needs the Context that Handle was given")
	}
	return h
}
