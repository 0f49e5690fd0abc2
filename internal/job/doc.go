// Package job has what a job needs under any programming model. A job has one
// driver, and a worker on each member that takes part. Both are state machines
// with no goroutine, clock or socket, so that the simulator can run them.
//
// A job runs in generations. Each has a space of its own, which the driver leads.
// When a worker fails the driver starts a new generation, so that no message of
// the old one can reach the restored state.
//
// In this package:
//
//	host.go     the clock, network and goroutines that a state machine is given
//	frame.go    the frames between a driver and its workers
//	members.go  the driver's record of each member: invited, working, leaving, gone
//	space.go    a generation's space, and queues that wait for its flow control
//	budget.go   a process's account of the memory that its host's jobs share
//	terms.go    a job's priority, and whether it is paused or queued
//
// Below it, and like it independent of the model:
//
//	arbiter     shares a host's cores and memory among jobs, in common time slices
//	placement   decides which node has which cell, and when moving cells pays
//	checkpoint  decides when checkpoints are taken, and keeps them in memory and on disk
//	spool       a log that spills to disk, for the input and output of a job
//
// Built on those:
//
//	cellexec    the executor of cells: it runs handlers, moves cells, takes
//	            checkpoints and recovers from them
//	engine      runs executors on a real node, with locks, timers and the overlay
//	taskexec    the scheduler of independent tasks, which needs no generations
//	taskengine  runs that on a real node
package job
