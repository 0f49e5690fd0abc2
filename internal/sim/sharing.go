package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/job/arbiter"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	sharingActions = 25
	hostMemory     = 1000
)

// sharingLoad is jobs that compete for the hosts' cores and memory. Each has a child
// process on each of its hosts; see sharing_job.go.
type sharingLoad struct {
	*world
	// cores is of each host. With 0, they differ.
	cores int
	hosts []*sharedHost // by node
	jobs  []*sharedJob
	// activity counts the messages and ticks of arbiters and leases.
	activity int
	// onRequest may change a request on its way, to show that the checks notice.
	onRequest func(*arbiter.Request)
}

// sharedHost does for a node's arbiter what package engine does.
type sharedHost struct {
	*arbiter.Arbiter
	node     *node
	cores    int
	children []*child
	// The host's clock is off by offset, and runs at rate times the true speed.
	offset time.Duration
	rate   float64
	// Until excusedUntil, a process that was stopped for long may make it run too many handlers.
	excusedUntil time.Duration
}

func newSharingLoad(w *world) *sharingLoad {
	return &sharingLoad{world: w, onRequest: func(*arbiter.Request) {}}
}

// skewedClock is the clock and timer of one state machine on a host.
type skewedClock struct {
	load  *sharingLoad
	host  *sharedHost
	do    func(func()) // runs a step of its process
	tick  func()
	alarm int // counts the requests, as only the last holds
}

func (c *skewedClock) Now() time.Time {
	return time.Unix(1e9, 0).Add(c.host.offset + time.Duration(float64(c.load.now)*c.host.rate))
}

func (c *skewedClock) WakeAt(t time.Time) {
	c.alarm++
	alarm := c.alarm
	c.load.after(time.Microsecond+time.Duration(float64(max(t.Sub(c.Now()), 0))/c.host.rate), func() {
		c.do(func() {
			if c.alarm == alarm {
				c.load.activity++
				c.tick()
			}
		})
	})
}

func (s *sharingLoad) start(n *node) {
	h := &sharedHost{node: n, cores: s.cores, offset: s.upTo(1000 * time.Hour), rate: 0.95 + 0.1*s.rng.Float64()}
	if h.cores == 0 {
		h.cores = 1 + s.rng.IntN(3)
	}
	h.Arbiter = arbiter.New(arbiter.Config{
		Node: n.id, Cores: h.cores, Memory: hostMemory,
		Clock: &skewedClock{load: s, host: h, do: n.do, tick: func() { h.Tick() }},
		Send:  func(to peer.ID, m arbiter.Message) { s.send(n, s.node(to), m) },
	})
	s.hosts = append(s.hosts, h)
}

// send sends a datagram.
func (s *sharingLoad) send(from, to *node, m arbiter.Message) {
	s.activity++
	data := rpc.Marshal(m)
	from.forward(to, 0, len(data), func() { s.receive(to, from, nil, data) })
}

func (s *sharingLoad) receive(n, from *node, _, body []byte) {
	var m arbiter.Message
	if err := rpc.Unmarshal(body, &m); err != nil {
		s.violate(fairShares, "%v cannot read a message of %v: %v", n, from, err)
	}
	if m.Slice > 0 {
		s.reach("common slice")
	}
	s.hosts[n.index].Receive(from.id, m)
}

func (s *sharingLoad) found(n, _ *node) { s.hosts[n.index].SetLeader(leaderOf(n).id) }
func (s *sharingLoad) lost(n, _ *node)  { s.hosts[n.index].SetLeader(leaderOf(n).id) }

// leaderOf returns the leader of the slices, as a node sees it.
func leaderOf(n *node) *node {
	return slices.MinFunc(n.members(), func(a, b *node) int { return a.id.Compare(b.id) })
}

func (*sharingLoad) leave(n *node, _ time.Duration) { n.depart() }

func (s *sharingLoad) ended(n *node) {
	for _, c := range s.hosts[n.index].children {
		c.end()
	}
}

func (s *sharingLoad) run() {
	for range sharingActions {
		n := pick(s.world, s.living...)
		switch children := s.hosts[n.index].children; {
		case s.oneIn(5):
			s.inject(n)
		case len(children) == 0 || len(children) < 4 && s.oneIn(2):
			s.startJob(s.drawJob(), filter(s.living, func(other *node) bool { return other == n || !s.oneIn(4) })...)
		default:
			s.disturb(pick(s.world, children...))
		}
		s.pass(s.upTo(time.Second))
	}
	s.heal()
	for _, j := range s.jobs {
		j.setPaused(false)
	}
	s.finish()
}

func (s *sharingLoad) drawJob() *sharedJob {
	j := &sharedJob{
		terms:    job.Terms{Priority: pick(s.world, 0, 0, 0, 1), NoGang: s.oneIn(4)},
		taskTime: pick(s.world, time.Millisecond, 10*time.Millisecond, 300*time.Millisecond),
		width:    1 + s.rng.IntN(3), coupled: s.oneIn(2), memory: s.rng.Int64N(hostMemory),
	}
	j.steps = 1 + int(s.upTo(3*time.Second)/(j.taskTime+s.latency))
	return j
}

// disturb kills or stops a child, or pauses its job.
func (s *sharingLoad) disturb(c *child) {
	switch s.rng.IntN(3) {
	case 0:
		if s.note("%v is killed", c); c.running > 0 {
			s.reach("child killed on a core")
		}
		c.end()
	case 1:
		c.stopFor(s.upTo(10 * time.Second))
	default:
		c.job.setPaused(true)
		s.after(s.upTo(5*time.Second), func() { c.job.setPaused(false) })
	}
}

// finish waits for the jobs to end, and sees that the hosts then come to rest with all their memory.
func (s *sharingLoad) finish() {
	s.await(progressLimit, func() string {
		for _, j := range s.jobs {
			if len(j.children) > 0 {
				return fmt.Sprintf("%v is at step %d of %d", j.children[0], j.children[0].step, j.steps)
			}
		}
		return ""
	})
	s.pass(5 * time.Second)
	before := s.activity
	if s.pass(5 * time.Second); s.activity != before {
		s.violate(fairShares, "with no job, the arbiters have had %d ticks and messages", s.activity-before)
	}
	for _, n := range s.living {
		s.hosts[n.index].Attach(func(g arbiter.Grant) {
			s.violate(fairShares, "with no job, %v counts memory as taken: %+v", n, g.Memory)
		})
	}
}

// checkCores follows the start of a handler.
func (s *sharingLoad) checkCores(h *sharedHost) {
	if n := h.node; n.stopped {
		h.excuse(s.now, s.now-n.stoppedAt)
	} else {
		h.excuse(n.resumedAt, n.resumedAt-n.stoppedAt) // a child goes on by itself until it hears from the host again
	}
	running, frozen := 0, 0
	for _, c := range h.children {
		if !c.stopped {
			running += c.running
		} else {
			frozen += c.running
		}
	}
	if frozen > 0 && running+frozen > h.cores {
		s.reach("core of a stopped child handed on")
	}
	if running > h.cores && s.now > h.excusedUntil {
		s.violate(fairShares, "%v runs %d handlers on %d cores", h.node, running, h.cores)
	}
}

// excuse allows for a process that has been stopped for so long, up to a time.
func (h *sharedHost) excuse(until, stopped time.Duration) {
	const longStop, longestTask = 2500 * time.Millisecond, time.Second
	if stopped > longStop {
		h.excusedUntil = max(h.excusedUntil, until+longestTask)
	}
}

// checkMemory follows a reservation that the arbiter has granted.
func (s *sharingLoad) checkMemory(h *sharedHost) {
	var reserved int64
	for _, c := range h.children {
		reserved += c.reserved
	}
	if reserved > hostMemory {
		s.violate(fairShares, "%v has granted %d bytes of %d", h.node, reserved, hostMemory)
	}
}
