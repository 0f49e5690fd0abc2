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
// Package cell builds on this one, and moves an app's state for it.
package vnode
