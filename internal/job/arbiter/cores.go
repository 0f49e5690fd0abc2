package arbiter

import (
	"cmp"
	"slices"
	"time"
)

// maxPatience bounds the time for which a job keeps an idle core from another.
const maxPatience = 2 * time.Second

// want returns the cores that the job should get if it were alone.
func (c *account) want() int {
	if c.terms.Paused || c.missed > maxMissed {
		return 0
	}
	return c.asked
}

func (a *Arbiter) claimCores(c *account, claim CoreClaim) {
	within := func(cores int) int { return min(max(cores, 0), a.cfg.Cores) }
	c.job, c.terms, c.asked, c.probed, c.missed = claim.Job, claim.Terms, within(claim.Want), claim.Probe, 0
	// If a later grant is on its way, the lease may yet use all that was counted as held.
	if claim.Seen == c.grant.No {
		c.grant.Cores = min(c.grant.Cores, within(claim.Kept))
		c.held = max(c.grant.Cores, within(claim.Running))
	}
}

// shareCores gives each job in turn the cores that it wants, for as long as there are any.
// One that another job still holds is recalled, and granted once it is free.
func (a *Arbiter) shareCores() {
	ranked := a.ranked()
	left, free := a.cfg.Cores, a.cfg.Cores
	shares := make([]int, len(ranked))
	for i, c := range ranked {
		shares[i] = min(c.want(), left)
		left, free = left-shares[i], free-c.held
	}
	for i, c := range ranked {
		// free is negative if a stopped process has come back with tasks on cores that were handed on.
		g := CoreGrant{No: c.grant.No, Cores: min(shares[i], max(c.held+free, c.grant.Cores)), Ahead: a.aheadOf(c)}
		if g.Cores > c.held {
			free, c.held = free-(g.Cores-c.held), g.Cores
		}
		for j, other := range ranked {
			if j < i && shares[j] > 0 && shares[i] < c.want() && other.terms.Priority > c.terms.Priority {
				g.Outranked = true
			}
			if j > i && g.Cores > 0 && shares[j] < other.want() {
				g.Contended, g.Patience = true, max(g.Patience, c.patienceWith(other))
			}
		}
		a.timeRecall(c, c.held > g.Cores)
		if g.Recall = c.grant.Recall; g != c.grant || c.probed {
			g.No, g.Recall = g.No+1, c.held > g.Cores
			c.grant, c.probed = g, false
			c.process.send(Grant{Lease: c.lease, Cores: g})
		}
	}
}

// ranked returns the accounts by priority, and then in the order of the time slice.
func (a *Arbiter) ranked() []*account {
	place := func(c *account) int {
		i := slices.Index(a.slices.order, c.job)
		switch {
		case c.forfeits:
			return len(a.slices.order) + 1
		case i < 0:
			return len(a.slices.order)
		}
		return i
	}
	return slices.SortedStableFunc(slices.Values(a.accounts), func(x, y *account) int {
		return cmp.Or(cmp.Compare(y.terms.Priority, x.terms.Priority), cmp.Compare(place(x), place(y)))
	})
}

// patienceWith returns how long a job may keep an idle core from another; see [briefWait].
// It goes in coarse steps, since each change takes a message.
func (c *account) patienceWith(other *account) time.Duration {
	limit := maxPatience
	if c.terms.NoGang && c.terms.Priority == other.terms.Priority {
		// No peer waits for this job, so it lends an idle core at once. But a rival that has had
		// more than its share would take more at each gap between two of this job's tasks.
		if other.debt < Slice {
			return 0
		}
		limit = Slice
	}
	patience := briefWait
	for patience < 2*other.recallTime && 2*patience < limit {
		patience *= 2
	}
	return patience
}

// timeRecall measures how long a job takes to give cores back.
func (a *Arbiter) timeRecall(c *account, recalled bool) {
	switch under := !c.recalledAt.IsZero(); {
	case recalled && !under:
		c.recalledAt = a.now
	case under && !recalled:
		c.recallTime, c.recalledAt = max(a.now.Sub(c.recalledAt), c.recallTime/4*3), time.Time{}
	}
}

// chargeOverruns counts the time for which tasks have run on into a rival's slice.
func (a *Arbiter) chargeOverruns(passed time.Duration) {
	for _, c := range a.accounts {
		if a.now.Before(c.rivalUntil) {
			c.debt += time.Duration(c.held-c.grant.Cores) * passed
		}
	}
}

// watched reports whether another job may be waiting for the account's cores.
func (c *account) watched() bool { return c.held > c.grant.Cores || c.held > 0 && c.grant.Contended }

// watch sees that [Arbiter.dropSilent] is called in time.
func (a *Arbiter) watch() {
	watching := false
	for _, c := range a.accounts {
		if c.watched() {
			watching = true
		} else if c.missed <= maxMissed {
			c.missed = 0
		}
	}
	if !watching {
		a.nextWatch = time.Time{}
	} else if a.nextWatch.IsZero() {
		a.nextWatch = a.later(heartbeat)
	}
}

// dropSilent takes the cores of a process that is stopped, since it runs nothing on them.
func (a *Arbiter) dropSilent() {
	if a.nextWatch.IsZero() || !a.due(a.nextWatch) {
		return
	}
	a.nextWatch = time.Time{}
	for _, c := range a.accounts {
		if !c.watched() {
			continue
		}
		if c.missed++; c.missed > maxMissed {
			c.grant = CoreGrant{No: c.grant.No + 1, Recall: true} // so that it speaks up when it is continued
			c.held, c.debt, c.recalledAt = 0, 0, time.Time{}
			c.process.send(Grant{Lease: c.lease, Cores: c.grant})
		}
	}
}
