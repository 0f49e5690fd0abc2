package arbiter

import (
	"time"

	"github.com/phx-grid/phx/internal/job"
)

// A job that lends its idle core must wait for the borrower's handler to get it back. Its
// peers are then idle and lend theirs, and so a job that exchanges many messages could
// crawl for good. So it keeps an idle core for briefWait, or for the grant's patience,
// which outlasts such a handler.
//
// A job that waits for long as a rule would waste the core in that way. So once its long
// waits add up to longWaits times the patience, it has only brief ones for restFactor times
// as long. briefRun brief waits in a row show that it is back up to speed, and wipe that out.
const (
	briefWait  = 2 * time.Millisecond
	longWaits  = 3
	restFactor = 16
	briefRun   = 16
)

// startTime is how long a job has to start its tasks on cores that it has just been granted.
const startTime = 500 * time.Microsecond

// Lease is the cores that one job has on one host. Its owner calls [Lease.Start] and
// [Lease.Stop] around each run of tasks on a core, and looks at [Lease.Recalled] between them.
type Lease struct {
	alarm alarm
	send  func(CoreClaim)

	job           job.Key
	terms         job.Terms
	grant         CoreGrant
	want, running int
	cores         int // that it may use now

	// known is set once the arbiter has had a claim, and news if it needs another.
	known, news, closed bool
	// nextBeat is zero while no heartbeat is needed. missed counts the probes without an answer.
	nextBeat time.Time
	missed   int

	// idleSince is zero unless a core is idle. No more than peak have been busy since.
	// A wait that is cut short by a recall has lasted for idled, and goes on with the next grant.
	idleSince time.Time
	idled     time.Duration
	peak      int
	startBy   time.Time
	// waited is the sum of its long waits, until it rests. briefWaits counts those since the last.
	waited     time.Duration
	briefWaits int
	restUntil  time.Time
}

// NewLease returns a lease with no cores. send must not call it.
func NewLease(key job.Key, clock Clock, send func(CoreClaim)) *Lease {
	return &Lease{job: key, alarm: alarm{Clock: clock}, send: send}
}

// Free reports whether one more task may start.
func (l *Lease) Free() bool { return l.running < l.cores }

// Recalled reports whether more tasks are running than may.
func (l *Lease) Recalled() bool { return l.running > l.cores }

// Want returns the cores that the lease has asked for, and not given back.
func (l *Lease) Want() int { return l.want }

// Standing returns how the job fares.
func (l *Lease) Standing() job.Standing {
	s := job.Standing{Paused: l.terms.Paused, Ahead: l.grant.Ahead}
	if l.waits() {
		s.Granted, s.Wanted, s.Outranked = l.cores, l.want, l.grant.Outranked
	}
	return s
}

func (l *Lease) waits() bool { return !l.terms.Paused && l.grant.Cores < l.want }

// Ask says that the job has work for so many cores, which are more than [Lease.Want].
func (l *Lease) Ask(cores int) {
	l.want, l.news = cores, true
	l.step()
}

// Start takes a core, which must be free.
func (l *Lease) Start() {
	l.running++
	l.step()
}

// Stop is the end of a Start. briefWaits is how often the core has had to wait for a
// message in between, and got it soon.
func (l *Lease) Stop(briefWaits int) {
	l.news = l.Recalled()
	l.running--
	l.briefWaits += briefWaits
	l.step()
}

// SetTerms takes the driver's word.
func (l *Lease) SetTerms(t job.Terms) {
	l.terms, l.news = t, t != l.terms && (l.known || t.Queued)
	l.step()
}

// Receive takes the arbiter's word.
func (l *Lease) Receive(g CoreGrant) {
	if g.Cores > l.cores {
		l.startBy = l.alarm.Now().Add(startTime)
	}
	l.grant, l.missed = g, 0
	l.news = g.Recall && l.running <= g.Cores // or else Stop tells the arbiter
	l.step()
}

// Tick is the call that [Clock.WakeAt] asks for.
func (l *Lease) Tick() {
	l.alarm.rang()
	l.step()
}

// Close ends the lease. No task may be running, though Stop may be yet to come.
func (l *Lease) Close() {
	if l.closed, l.cores = true, 0; l.known {
		l.send(CoreClaim{Closed: true})
	}
}

// step ends every call.
func (l *Lease) step() {
	if l.closed {
		return
	}
	now := l.alarm.Now()
	l.setCores(now)
	if l.Free() && l.grant.Contended && l.alarm.due(l.startBy, now) && l.alarm.due(l.idleSince.Add(l.patience()), now) {
		l.want, l.grant.Cores, l.news = l.peak, min(l.grant.Cores, l.peak), true
		l.endWait(now)
		l.briefWaits = 0
		l.setCores(now)
	}

	switch watched := l.waits() || l.grant.Contended && l.grant.Cores > 0 || l.running > l.grant.Cores; {
	case !watched:
		l.nextBeat = time.Time{}
	case l.nextBeat.IsZero():
		l.beatLater(now)
	case l.alarm.due(l.nextBeat, now):
		if l.beatLater(now); l.waits() {
			l.missed++
			l.setCores(now)
		}
		l.news = true
	}
	if l.news {
		l.known, l.news = true, false
		l.send(CoreClaim{
			Job: l.job, Terms: l.terms, Want: l.want,
			Seen: l.grant.No, Kept: l.grant.Cores, Running: l.running, Probe: l.missed > 0,
		})
	}
}

func (l *Lease) beatLater(now time.Time) {
	l.nextBeat = now.Add(heartbeat)
	l.alarm.wakeBy(l.nextBeat)
}

// setCores finds how many cores the job may use, and notes whether one is idle.
func (l *Lease) setCores(now time.Time) {
	switch {
	case l.terms.Paused:
		l.cores = 0
	case l.missed > maxMissed: // the host's process is stopped, and the job's other nodes wait for this one
		l.cores = l.want
	default:
		l.cores = l.grant.Cores
	}
	switch idle := !l.idleSince.IsZero(); {
	case l.Free() && !idle:
		l.idleSince, l.peak = now.Add(-l.idled), l.running
	case l.Free():
		l.peak = max(l.peak, l.running)
	case idle && l.cores == 0:
		l.idleSince, l.idled = time.Time{}, now.Sub(l.idleSince)
	case idle:
		l.endWait(now)
	}
}

// patience returns how long the job may keep an idle core from another.
func (l *Lease) patience() time.Duration {
	if l.briefWaits < briefRun && l.idleSince.Before(l.restUntil) {
		return min(l.grant.Patience, briefWait)
	}
	return l.grant.Patience
}

func (l *Lease) endWait(now time.Time) {
	if l.briefWaits >= briefRun {
		l.waited, l.restUntil = 0, time.Time{}
	}
	switch waited := min(now.Sub(l.idleSince), l.patience()); {
	case now.Sub(l.idleSince) < briefWait:
		l.briefWaits++
	case waited <= briefWait:
		l.briefWaits = 0
	case l.waited+waited < longWaits*l.grant.Patience:
		l.briefWaits, l.waited = 0, l.waited+waited
	default:
		l.briefWaits, l.waited, l.restUntil = 0, 0, now.Add(restFactor*(l.waited+waited))
	}
	l.idleSince, l.idled = time.Time{}, 0
}
