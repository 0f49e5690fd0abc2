// Package vnode passes messages between virtual nodes: IDs that processes
// assume and release while the computation runs.
//
// An app ties its data to IDs once. Joining, leaving and load balancing then
// only move IDs between processes, and no sender has to know. A [Space] is one
// process's view of a named set of IDs; get one from a phoenix.Node.
//
//   - An ID has at most one holder, and a message is handed only to the process
//     that holds its ID at that moment.
//   - Every message is received exactly once, and those from one process to one
//     ID in the order sent, through any number of moves, joins and leaves.
//   - A message to an ID that nobody holds waits until somebody assumes it.
//   - Every queue is bounded. A full one blocks the sender, and none drops.
//
// [Space.Serve] spreads IDs over the processes, and moves their state on joins and
// leaves. Package cell also recovers it after a crash.
//
// space.go has the calls that hold and move IDs, message.go those that send and
// receive, watch.go the events, set.go the sets of IDs, and spread.go Serve.
// holder.go is the loop of Serve, and plan.go works out its shares.
//
// # Crashes and partitions
//
// When a process crashes, the others get a [Failed] event with the IDs that it
// held, which can be assumed again. Nothing is received twice.
//
// A partition counts as a crash on both sides, and each goes on by itself: the
// promises hold within a side. When the sides meet, the one with more processes
// keeps the space, or in a tie the one with the lowest node identity. Every
// process of the other is evicted. Its IDs and unread messages are gone, and its
// calls return [ErrEvicted]. Opening the space again gives a new process.
// Messages that a node keeps for a side with no process go to the side that stays.
//
// # Limits
//
// The set of one call has at most 65,536 intervals. A space's IDs are held in at
// most 1,048,576, and each Assume or Transfer begins intervals of its own. A node
// is in at most 1,024 spaces. A call that would exceed a limit fails at once.
package vnode
