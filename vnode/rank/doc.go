// Package rank runs MPI-style programs on machines that come and go.
//
// A rank is an ordinary function that sends, receives and takes part in collectives. Choose
// their number for the problem, and well above the number of cores: a rank that waits holds
// none. The runtime balances ranks by their measured time, moves them as nodes join and
// leave, and restores them after a crash.
//
// Go cannot move a stack. So a rank travels as its state at a [Safepoint] and the messages
// that it has received since, and is replayed from those with its sends muted. Hence the rules:
//
//   - A rank must do and return the same again, given the same messages. It may use wildcards,
//     [Iprobe] and [Request.Test], whose outcomes are repeated. It may not go by the clock, the
//     order of a map, or random numbers whose generator is not in its state.
//   - It has no effect outside itself. It prints with [Comm.Printf], and returns its result.
//   - It makes its calls on its own goroutine, and shares no memory with other ranks.
//
// A mistake in a call fails the job with the rank and its source line, as does a deadlock.
// Package celltest finds state that is left out of a safepoint.
//
//	program.go     a program and its driver
//	comm.go        communicators; grid.go has the Cartesian helper
//	p2p.go         sends, receives and requests; collective.go and reduce.go the collectives
//	window.go      one-sided access
//	message.go     the encoding of messages; outbox.go sends them, and inbox.go matches them with receives
//	process.go     a rank as a coroutine in a cell
//	replay.go      its log and the replay; safepoint.go its snapshots
package rank
