package arbiter

import (
	"cmp"

	"github.com/phx-grid/phx/internal/job"
)

// claimMemory records what a process holds. Of two that ask for the same memory, the first gets it.
func (a *Arbiter) claimMemory(p *Process, claim job.MemoryClaim) {
	p.claim = claim
	if p.fits = a.othersOf(p).Allowed+claim.Allowed <= a.cfg.Memory-a.withheld; !p.fits {
		p.claim.Allowed -= claim.Asked
	}
	a.shareMemory()
}

// Withhold takes so many bytes off the host's memory, in place of any earlier figure.
// Jobs keep what they have reserved.
func (a *Arbiter) Withhold(bytes int64) {
	a.withheld = min(bytes, a.cfg.Memory)
	a.shareMemory()
}

// shareMemory tells each process what the others hold, if that is news.
func (a *Arbiter) shareMemory() {
	for _, p := range a.processes {
		g := a.othersOf(p)
		if g.Reservation, g.Fits, g.Withheld = p.claim.Reservation, p.fits, a.withheld; g != p.told {
			p.told = g
			p.send(Grant{Memory: g})
		}
	}
}

func (a *Arbiter) othersOf(p *Process) (sum job.MemoryGrant) {
	for _, other := range a.processes {
		if c := other.claim; other != p && c.Allowed+c.Copies > 0 {
			sum.Allowed, sum.Copies, sum.Sharers = sum.Allowed+c.Allowed, sum.Copies+c.Copies, sum.Sharers+1
		}
	}
	return sum
}

// aheadOf counts the jobs that are before one in the queue. Their order is the same on every host.
func (a *Arbiter) aheadOf(c *account) (ahead int) {
	for _, other := range a.accounts {
		order := cmp.Or(
			cmp.Compare(c.terms.Priority, other.terms.Priority),
			cmp.Compare(other.terms.Submitted, c.terms.Submitted),
			cmp.Compare(other.job, c.job))
		if c.terms.Queued && other.terms.Queued && !other.terms.Paused && order < 0 {
			ahead++
		}
	}
	return ahead
}
