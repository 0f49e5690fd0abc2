// Package arbiter shares a host's cores and memory among the jobs that run there, in its
// own process or in its children. It has state machines with no goroutine, clock or socket.
//
// A host has one [Arbiter]. Each job's worker has a [Lease], which asks the arbiter for
// cores and keeps them until they are recalled, so a job that is alone asks only at its
// start. Each process has a [job.Budget], which does the like for memory.
//
// A higher priority gets the cores first. Jobs of one priority take turns in time slices.
// Those are common to all hosts, as in SCore-D, so that a job does not wait for a peer
// that is running something else. One host, the leader, says when each slice begins and
// whose it is. No host reads another's clock.
//
//	protocol.go  the messages between a process and its host's arbiter
//	lease.go     a job's side: what it asks for, and when it gives an idle core back
//	arbiter.go   the host's side: its processes and their jobs
//	cores.go     who gets the cores
//	memory.go    reservations, and the queue
//	slices.go    a host's time slices; leader.go has the leader's part
//	rotation.go  whose slice is next
package arbiter

import (
	"time"

	"github.com/phx-grid/phx/internal/job"
)

// heartbeat is how often a lease repeats its claim while it waits for cores, or while
// another job waits for its own. The other side goes on without one that misses maxMissed.
// Counting them, rather than the time, spares a process that was itself stopped from a false alarm.
const (
	heartbeat = 500 * time.Millisecond
	maxMissed = 6
)

// Clock is the time of one state machine.
type Clock interface {
	Now() time.Time
	// WakeAt asks for a call of the state machine's Tick. It replaces any earlier request.
	WakeAt(time.Time)
}

// Request goes from a process to the arbiter. Requests, like grants, must arrive in order.
// Each has the whole state of its subject, so one that has not left yet may be replaced by the next.
type Request struct {
	// Lease is a number that the process gives each of its leases. With 0, the subject is Memory.
	Lease  uint64
	Cores  CoreClaim       `json:",omitzero"`
	Memory job.MemoryClaim `json:",omitzero"`
}

// Grant goes from the arbiter to a process. Its subject is like that of a [Request].
type Grant struct {
	Lease  uint64
	Cores  CoreGrant       `json:",omitzero"`
	Memory job.MemoryGrant `json:",omitzero"`
}

// Subject returns the number that a later request has if it replaces this one.
func (r Request) Subject() uint64 { return r.Lease }

// Subject is like [Request.Subject].
func (g Grant) Subject() uint64 { return g.Lease }

// CoreClaim is the state of a lease.
type CoreClaim struct {
	Job   job.Key
	Terms job.Terms
	// Want is the cores that the job could use.
	Want int
	// Seen is the number of the last grant. Of that grant, the lease has Kept so many cores.
	Seen uint64
	Kept int
	// Running counts the tasks that have a core. They may be more than Kept, until some end.
	Running int
	// Probe asks for an answer, even if there is no news.
	Probe bool
	// Closed ends the lease.
	Closed bool
}

// CoreGrant says how many tasks a job may run at once.
type CoreGrant struct {
	No    uint64
	Cores int
	// Recall asks for a claim, since the arbiter must know that cores are free before it hands them on.
	Recall bool
	// Contended is set if another job waits for these cores. The lease then gives back
	// any that it has had no use for, at the latest after Patience.
	Contended bool
	Patience  time.Duration
	// Outranked and Ahead are as in [job.Standing].
	Outranked bool
	Ahead     int
}

// alarm turns any number of deadlines into one timer.
type alarm struct {
	Clock
	at time.Time // zero if no Tick has been asked for
}

// due reports whether t has come. If it has not, Tick will be called by then.
func (a *alarm) due(t, now time.Time) bool {
	if !now.Before(t) {
		return true
	}
	a.wakeBy(t)
	return false
}

func (a *alarm) wakeBy(t time.Time) {
	if a.at.IsZero() || t.Before(a.at) {
		a.at = t
		a.WakeAt(t)
	}
}

// rang must be called at the start of each Tick.
func (a *alarm) rang() { a.at = time.Time{} }
