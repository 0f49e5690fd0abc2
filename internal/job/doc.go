// Package job is the protocol of a job on cells: its [Driver] and its [Worker]
// on each node. Both are state machines, with no goroutine, clock or socket.
// Package engine runs them for real, and package sim under injected faults.
//
// A job runs in generations. Each has a space of its own, in which a cell is an
// ID and the driver is the registrar. When a worker fails, the driver begins a
// new one, so that nothing which was under way can reach the restored cells.
//
// To follow a message, read outgoing.go, traffic.go and scheduler.go. To follow
// a checkpoint, read checkpoint.go (the driver) and cut.go (a worker), and for a
// recovery placement.go, restore.go and input.go.
package job
