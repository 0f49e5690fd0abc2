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
// The data goes along binomial trees over the group's IDs, so no cell hears from
// more than a logarithm of the others. A tree does not depend on where the cells
// are, and so neither do the bits of a floating-point sum.
//
// These messages keep their order with the app's own. So do not put one off as
// [cell.Later] until a collective has ended, unless it was sent after that end.
//
// In the source, collective.go and reduction.go have the calls, and member.go the cell
// that wraps the app's. tree.go and alltoall.go have the two algorithms, and packet.go
// their messages.
package collective

import (
	"bytes"
	"fmt"
	"math"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/internal/wrap"
)

// tagProtocol is the tag of all messages between members.
const tagProtocol = math.MinInt32

// Using returns the plan with cells that may call this package, and make the given
// reductions. It panics if two of those have one tag. The tag -2^31 is then not the app's.
func Using(plan cell.Plan, reducers ...Reducer) cell.Plan {
	table := reductions{}
	for _, r := range reducers {
		r.addTo(table)
	}
	if inner := plan; inner.New != nil {
		plan.New = func(id vnode.ID) cell.Cell { return &member{Cell: wrap.New(inner, id), id: id, reductions: table} }
	}
	return plan
}

// With is [Using] for an app whose reductions are all of bytes.
func With(plan cell.Plan, ops Ops) cell.Plan { return Using(plan, ops) }

// Broadcast gives data to each cell of the group. Only the sender calls it, and need
// not be in the group. All get a group's broadcasts in the same order.
//
// Unlike with Multicast, the sender's node does not send a copy to every other.
func Broadcast(ctx cell.Context, group vnode.Set, tag int, data []byte) {
	if !group.Empty() {
		contextOf(ctx).Give(nth(group, 0), tagProtocol, packet{way: down, group: group, tag: tag, data: data}.encode())
	}
}

// Barrier gives each cell of the group an empty message, once all have called it.
func Barrier(ctx cell.Context, group vnode.Set, tag int) {
	begin(ctx, group, tag, call{Kind: barrier})
}

// Reduce gives root the data of all cells, combined by the tag's [Op]. For numbers,
// use a [Reduction].
func Reduce(ctx cell.Context, group vnode.Set, root vnode.ID, tag int, data []byte) {
	beginReduction(ctx, group, tag, nil, call{Kind: reduce, Root: root, Data: bytes.Clone(data)})
}

// AllReduce is [Reduce] with the same result for every cell of the group.
func AllReduce(ctx cell.Context, group vnode.Set, tag int, data []byte) {
	beginReduction(ctx, group, tag, nil, call{Kind: allReduce, Data: bytes.Clone(data)})
}

// Gather gives root the data of all cells, for [Parts] to take apart.
func Gather(ctx cell.Context, group vnode.Set, root vnode.ID, tag int, data []byte) {
	begin(ctx, group, tag, call{Kind: gather, Root: root, Data: appendPart(nil, data)})
}

// AllToAll sends parts[i] to the group's cell with the i-th lowest ID. Each cell gets
// what all have sent it, for [Parts] to take apart.
//
// Small parts share their messages, of which a cell sends a logarithm of the
// group's size. A part of over 1 KiB goes straight to its cell.
func AllToAll(ctx cell.Context, group vnode.Set, tag int, parts [][]byte) {
	if uint64(len(parts)) != group.Len() {
		panic(fmt.Sprintf("collective: AllToAll has %d parts for a group of %d", len(parts), group.Len()))
	}
	begin(ctx, group, tag, call{Kind: allToAll, Slots: parts})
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

func begin(ctx cell.Context, group vnode.Set, tag int, c call) {
	if h := contextOf(ctx); h.err == nil {
		h.err = h.member.begin(h.Context, group, tag, c)
	}
}

// beginReduction checks that the call is made through what the plan has for its
// tag: the same [Reduction], or none.
func beginReduction(ctx cell.Context, group vnode.Set, tag int, typed Reducer, c call) {
	h := contextOf(ctx)
	switch planned := h.member.reductions[tag]; {
	case h.err != nil:
	case planned.op == nil:
		h.err = fmt.Errorf("%v with tag %d: the plan was given no Op or Reduction for that tag; pass one to collective.Using", c.Kind, tag)
	case planned.typed != typed:
		h.err = fmt.Errorf("%v with tag %d: the plan has another Op or Reduction for that tag; make the call with the one that collective.Using was given", c.Kind, tag)
	default:
		begin(ctx, group, tag, c)
	}
}

func contextOf(ctx cell.Context) *handlerContext {
	h, ok := ctx.(*handlerContext)
	if !ok {
		panic("collective: the app's plan must go through collective.Using or collective.With, and a call needs the Context that Handle was given")
	}
	return h
}
