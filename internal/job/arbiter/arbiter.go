package arbiter

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing/peer"
)

// Config is what an arbiter needs of its host.
type Config struct {
	Node   peer.ID
	Cores  int
	Memory int64
	Clock  Clock
	// Send sends a message to another host's arbiter. It may be lost or overtaken.
	Send func(to peer.ID, m Message)
}

// Arbiter shares out one host's cores and memory.
type Arbiter struct {
	cfg   Config
	alarm alarm
	now   time.Time // of the call that is under way

	withheld  int64 // of the memory
	processes []*Process
	accounts  []*account // the oldest first
	// nextWatch is when to look for silent leases. It is zero while none is watched.
	nextWatch time.Time

	slices timeSlices
	leader leader
}

// Process is the arbiter's record of one process on the host.
type Process struct {
	send func(Grant)
	// claim is its latest, less what was refused.
	claim job.MemoryClaim
	fits  bool
	told  job.MemoryGrant
}

// account is the arbiter's record of a [Lease].
type account struct {
	process *Process
	lease   uint64
	job     job.Key
	terms   job.Terms
	asked   int
	// grant is the last that was sent. held is the cores that its tasks may be running
	// on, which are more than the grant's until a recall is confirmed.
	grant CoreGrant
	held  int
	// probed is set if a grant is owed, even without news.
	probed bool
	// missed counts its heartbeats. Beyond maxMissed, its process is taken to be stopped.
	missed int

	// recalledAt is zero unless a recall is under way. recallTime is how long those have lately taken.
	recalledAt time.Time
	recallTime time.Duration
	// rivalUntil is how long it stays in the rotation of time slices.
	rivalUntil time.Time
	// debt is the core time that its long tasks have taken from others' slices. It
	// forfeits a slice of its own to pay for that.
	debt     time.Duration
	forfeits bool
}

// New returns an arbiter with no process, which is its own leader.
func New(cfg Config) *Arbiter {
	return &Arbiter{cfg: cfg, alarm: alarm{Clock: cfg.Clock}, now: cfg.Clock.Now(), slices: timeSlices{leader: cfg.Node}}
}

// Attach adds a process. send takes its grants, and must not call the arbiter.
func (a *Arbiter) Attach(send func(Grant)) *Process {
	p := &Process{send: send}
	a.processes = append(a.processes, p)
	a.shareMemory()
	return p
}

// Detach takes back all that a process had. It has ended, and makes no more requests.
func (a *Arbiter) Detach(p *Process) {
	a.advance()
	a.processes = slices.DeleteFunc(a.processes, func(other *Process) bool { return other == p })
	a.accounts = slices.DeleteFunc(a.accounts, func(c *account) bool { return c.process == p })
	a.shareMemory()
	a.step()
}

// Request takes a process's request.
func (a *Arbiter) Request(p *Process, r Request) {
	if r.Lease == 0 {
		a.claimMemory(p, r.Memory)
		return
	}
	a.advance()
	i := slices.IndexFunc(a.accounts, func(c *account) bool { return c.process == p && c.lease == r.Lease })
	if i < 0 {
		i, a.accounts = len(a.accounts), append(a.accounts, &account{process: p, lease: r.Lease})
	}
	if r.Cores.Closed {
		a.accounts = slices.Delete(a.accounts, i, i+1)
	} else {
		a.claimCores(a.accounts[i], r.Cores)
	}
	a.step()
}

// Tick is the call that [Clock.WakeAt] asks for.
func (a *Arbiter) Tick() {
	a.alarm.rang()
	a.advance()
	a.step()
}

// advance begins every call that may change who has the cores.
func (a *Arbiter) advance() {
	now := a.alarm.Now()
	a.chargeOverruns(now.Sub(a.now))
	a.now = now
}

// step ends every such call.
func (a *Arbiter) step() {
	a.dropSilent()
	a.followSlices()
	a.lead()
	a.shareCores()
	a.watch()
}

func (a *Arbiter) due(t time.Time) bool { return a.alarm.due(t, a.now) }

// later returns a time that is d from now, and has Tick called by then.
func (a *Arbiter) later(d time.Duration) time.Time {
	a.alarm.wakeBy(a.now.Add(d))
	return a.now.Add(d)
}
