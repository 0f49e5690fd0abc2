package sim

import (
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
)

// parentDelay is the most that a message between a child and its host takes.
const parentDelay = 200 * time.Microsecond

// sharedJob runs width tasks on each of its hosts in each of its steps. If it is coupled,
// a step begins only when all hosts have done the one before.
type sharedJob struct {
	load  *sharingLoad
	key   job.Key
	terms job.Terms

	steps, width int
	taskTime     time.Duration
	coupled      bool
	// gap is a wait after each step, as for a slow driver.
	gap time.Duration
	// memory is what each child tries to reserve. It runs either way.
	memory int64

	children []*child // that have not ended
	tasks    int      // that are done
}

// child is a job's process on one host.
type child struct {
	job     *sharedJob
	host    *sharedHost
	process *arbiter.Process // nil until the host has taken it on

	lease     *arbiter.Lease
	budget    *job.Budget
	allowance job.Allowance
	reserving bool
	reserved  int64

	// step counts those that it has done. ready and running are the tasks of the next.
	step, ready, running int
	// heard is how many steps each other child has done, as far as this one knows.
	heard   map[*child]int
	resting bool
	// These are when the last messages to and from the host arrive, which keeps them in order.
	lastRequest, lastGrant time.Duration

	stopped, ended bool
	overdue        []func()
}

func (c *child) String() string { return fmt.Sprintf("job %d on %v", c.job.key, c.host.node) }

func (s *sharingLoad) startJob(j *sharedJob, nodes ...*node) *sharedJob {
	j.load, j.key, s.jobs = s, job.Key(len(s.jobs)+1), append(s.jobs, j)
	s.note("job %d starts on %v, with %d steps of %d × %v (coupled: %t) and %+v", j.key, nodes, j.steps, j.width, j.taskTime, j.coupled, j.terms)
	for _, n := range nodes {
		h := s.hosts[n.index]
		c := &child{job: j, host: h, heard: map[*child]int{}, reserving: true}
		j.children, h.children = append(j.children, c), append(h.children, c)
		n.do(func() { c.process = h.Attach(c.sendGrant) })
		clock := &skewedClock{load: s, host: h, do: c.do, tick: func() { c.lease.Tick() }}
		c.lease = arbiter.NewLease(j.key, clock, func(claim arbiter.CoreClaim) { c.request(arbiter.Request{Lease: 1, Cores: claim}) })
		c.budget = job.NewSharedBudget(hostMemory, func(claim job.MemoryClaim) { c.request(arbiter.Request{Memory: claim}) })
		c.allowance.Of = c.budget
	}
	j.sendTerms()
	return j
}

func (j *sharedJob) setPaused(paused bool) {
	j.load.note("job %d is paused: %t", j.key, paused)
	j.terms.Paused = paused
	j.sendTerms()
}

func (j *sharedJob) sendTerms() {
	for _, c := range j.children {
		c.do(func() { c.lease.SetTerms(j.terms) })
	}
}

// carry passes a message between a child and its host, behind the last one.
func (s *sharingLoad) carry(last *time.Duration, arrive func()) {
	s.activity++
	*last = max(*last, s.now+s.upTo(parentDelay))
	s.after(*last-s.now, arrive)
}

func (c *child) request(r arbiter.Request) {
	c.job.load.onRequest(&r)
	c.toHost(func() { c.host.Request(c.process, r) })
}

func (c *child) toHost(step func()) {
	c.job.load.carry(&c.lastRequest, func() { c.host.node.do(step) })
}

func (c *child) sendGrant(g arbiter.Grant) {
	c.job.load.carry(&c.lastGrant, func() {
		c.do(func() {
			if g.Lease == 0 {
				c.budget.Receive(g.Memory)
			} else {
				c.job.load.note("%v gets %+v", c, g.Cores)
				c.lease.Receive(g.Cores)
			}
		})
	})
}

// do runs one step of the process, and all that follows from it.
func (c *child) do(step func()) {
	switch {
	case c.ended:
	case c.stopped:
		c.overdue = append(c.overdue, step)
	default:
		step()
		c.reserve()
		c.work()
	}
}

func (c *child) reserve() {
	if !c.reserving {
		return
	}
	granted, decided := c.allowance.Reserve(c.job.memory, false)
	if c.reserving = !decided; granted {
		c.reserved = c.job.memory
		c.job.load.checkMemory(c.host)
	} else if decided {
		c.job.load.reach("reservation refused")
	}
}

// work starts tasks, or asks for the cores for them.
func (c *child) work() {
	j, s := c.job, c.job.load
	if c.step == j.steps {
		c.end()
		return
	}
	if c.ready+c.running == 0 && !c.resting && !c.awaitsPeer() {
		c.ready = j.width
	}
	for ; c.ready > 0 && c.lease.Free(); c.ready-- {
		c.lease.Start()
		c.running++
		if s.checkCores(c.host); c.host.node.stopped && c.lease.Standing().Wanted > 0 {
			s.reach("child went on without its host")
		}
		s.after(j.taskTime, func() { c.do(c.endTask) })
	}
	if want := min(c.running+c.ready, c.host.cores); want > c.lease.Want() {
		c.lease.Ask(want)
	}
}

func (c *child) awaitsPeer() bool {
	return c.job.coupled && len(filter(c.job.children, func(other *child) bool { return other != c && c.heard[other] < c.step })) > 0
}

func (c *child) endTask() {
	j, s := c.job, c.job.load
	j.tasks, s.advancedAt = j.tasks+1, s.now
	if c.running--; c.ready+c.running == 0 {
		c.endStep()
	}
	// As in package engine, a core that has its next task at hand does not stop.
	if c.ready == 0 && c.running == 0 && !c.resting && c.step < j.steps && !c.awaitsPeer() {
		c.ready = j.width
	}
	if c.ready > 0 && !c.lease.Recalled() {
		c.ready, c.running = c.ready-1, c.running+1
		s.checkCores(c.host)
		s.after(j.taskTime, func() { c.do(c.endTask) })
	} else {
		c.lease.Stop(0)
	}
}

func (c *child) endStep() {
	j, s := c.job, c.job.load
	if c.step++; j.gap > 0 {
		c.resting = true
		s.after(j.gap, func() { c.do(func() { c.resting = false }) })
	}
	if j.coupled {
		step := c.step
		c.tellPeers(func(other *child) { other.heard[c] = step })
	}
}

func (c *child) tellPeers(news func(other *child)) {
	s := c.job.load
	for _, other := range without(c.job.children, c) {
		s.after(s.delay(c.host.node.index, other.host.node.index), func() { other.do(func() { news(other) }) })
	}
}

// end is the process's exit or its death. The rest of its job goes on without it.
func (c *child) end() {
	j := c.job
	c.ended = true
	j.children, c.host.children = without(j.children, c), without(c.host.children, c)
	c.toHost(func() { c.host.Detach(c.process) })
	c.tellPeers(func(*child) {})
}

// stopFor suspends the process, as SIGSTOP would.
func (c *child) stopFor(d time.Duration) {
	s := c.job.load
	if c.stopped {
		return
	}
	s.note("%v is stopped for %v", c, d)
	c.stopped = true
	s.after(d, func() {
		s.note("%v is continued", c)
		c.host.excuse(s.now, d)
		overdue := c.overdue
		c.stopped, c.overdue = false, nil
		for _, step := range overdue {
			c.do(step)
		}
	})
}
