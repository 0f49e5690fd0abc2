package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	historyActions = 60
	// historyRest is enough for the longest wait of the protocol, and for its result to spread.
	historyRest = 80 * time.Second
)

// historyLoad is hosts and guests that keep the cluster's history, and start and end jobs.
type historyLoad struct {
	*world
	keepers map[*node]*keeper
	// guestOneIn is how rare guests are, and skew how wrong a clock may be. Both may be 0.
	guestOneIn int
	skew       time.Duration

	// leftAlone is set once a node has left that knew of nobody who stays. Its events went with it.
	leftAlone bool

	recorded        []recorded
	running         []runningJob
	messages, bytes int
}

// keeper drives a node's replica as [history.Service] does.
type keeper struct {
	*history.Replica
	self  discovery.Member
	epoch time.Time // what its clock read when the world began
	due   time.Time // of the next step
	// leaveBy is set once the node only waits for its last events to be passed on.
	leaveBy time.Duration
}

// recorded is an event that a node has recorded of itself or its job.
type recorded struct {
	history.Event
	by *node
	at time.Duration
}

type runningJob struct {
	history.Job
	driver *node
}

func newHistoryLoad(w *world) *historyLoad {
	return &historyLoad{world: w, keepers: map[*node]*keeper{}}
}

func (h *historyLoad) clock(n *node) time.Time { return h.keepers[n].epoch.Add(h.now) }

func (h *historyLoad) start(n *node) {
	self := discovery.Member{ID: n.id, Name: n.String()}
	if self.Role = discovery.Host; h.guestOneIn > 0 && n.index > 0 && h.oneIn(h.guestOneIn) {
		self.Role = discovery.Guest
	}
	h.keepers[n] = &keeper{Replica: history.NewReplica(self), self: self, epoch: time.Unix(1e9, 0).Add(h.upTo(h.skew))}
	if n.index == 0 {
		h.joined(n)
	}
}

func (h *historyLoad) joined(n *node) {
	k := h.keepers[n]
	if k.Join(h.clock(n)); history.Notable(k.self) {
		h.recorded = append(h.recorded, recorded{history.Event{Kind: history.Joined}, n, h.now})
	}
	k.due = h.clock(n)
	h.step(n)
}

// report passes on what n's failure detector says of another node.
func (h *historyLoad) report(n, other *node, state discovery.State) {
	m := h.keepers[other].self
	m.State = state
	k := h.keepers[n]
	if k.Member(h.clock(n), m, n.remote(other).died); k.due.IsZero() {
		h.joined(n)
	}
	h.stepSoon(n)
}

func (h *historyLoad) record(n *node, e history.Event) {
	h.note("%v records %s %s", n, e.Kind, e.Job.ID)
	h.keepers[n].Record(h.clock(n), e)
	h.recorded = append(h.recorded, recorded{e, n, h.now})
	h.stepSoon(n)
}

func (h *historyLoad) stepSoon(n *node) { h.stepAt(n, h.clock(n)) }

func (h *historyLoad) stepAt(n *node, due time.Time) {
	k := h.keepers[n]
	if k.due.IsZero() || k.due.Equal(due) && !due.Equal(h.clock(n)) {
		return // it has yet to join, or the step is planned
	}
	k.due = due
	n.after(due.Sub(h.clock(n)), func() {
		if k.due.Equal(due) {
			h.step(n)
		}
	})
}

func (h *historyLoad) step(n *node) {
	k := h.keepers[n]
	out, due := k.Step(h.clock(n))
	for _, o := range out {
		to, data := h.node(o.To), rpc.Marshal(o.Message)
		h.messages, h.bytes = h.messages+1, h.bytes+len(data)
		n.forward(to, 0, len(data), func() { h.receive(to, n, nil, data) })
	}
	if k.leaveBy > 0 && k.Flushed() {
		h.leftAlone = h.leftAlone || !slices.ContainsFunc(n.members(), func(other *node) bool { return !other.leaving })
		n.depart()
	}
	if due.IsZero() {
		due = h.clock(n).Add(time.Hour)
	}
	h.stepAt(n, due)
}

func (h *historyLoad) receive(n, from *node, _, body []byte) {
	var m history.Message
	if err := rpc.Unmarshal(body, &m); err != nil {
		h.violate(trueHistory, "%v cannot read a message of %v: %v", n, from, err)
	}
	if !h.lossy || !h.oneIn(20) {
		h.keepers[n].Receive(h.clock(n), from.id, m)
		h.stepSoon(n)
	}
}

func (*historyLoad) found(_, _ *node) {}
func (*historyLoad) lost(_, _ *node)  {}
func (*historyLoad) ended(*node)      {}

func (h *historyLoad) leave(n *node, limit time.Duration) {
	k := h.keepers[n]
	for _, j := range h.running {
		if j.driver == n && !j.Detached {
			h.endJob(j)
		}
	}
	k.self.State, k.leaveBy = discovery.Leaving, h.now+limit
	if k.Member(h.clock(n), k.self, false); history.Notable(k.self) && !k.due.IsZero() {
		h.record(n, history.Event{Kind: history.Left, Cause: "it was told to"})
	}
	for _, other := range without(h.living, n) {
		other.after(h.upTo(h.latency), func() {
			if other.remote(n).present {
				h.report(other, n, discovery.Leaving)
			}
		})
	}
	h.stepSoon(n)
	n.after(limit, n.depart)
}

func (h *historyLoad) startJob(n *node, detached bool) runningJob {
	j := runningJob{history.Job{ID: fmt.Sprint("job-", len(h.recorded)), App: "app", User: "user", Detached: detached}, n}
	h.running = append(h.running, j)
	h.record(n, j.Started())
	return j
}

func (h *historyLoad) endJob(j runningJob) {
	h.running = without(h.running, j)
	h.record(j.driver, j.Ended(nil))
}

func (h *historyLoad) run() {
	for range historyActions {
		n := pick(h.world, h.living...)
		own := filter(h.running, func(j runningJob) bool { return j.driver == n })
		switch {
		case h.oneIn(4):
			h.inject(n)
		case n.stopped || n.leaving || h.keepers[n].due.IsZero():
		case len(own) > 0 && h.oneIn(2):
			n.do(func() { h.endJob(own[0]) })
		default:
			n.do(func() { h.startJob(n, h.oneIn(4)) })
		}
		h.pass(pick(h.world, 0, h.upTo(4*h.latency), h.upTo(2*time.Second)))
	}
	h.heal()
	h.rest()
}

// rest lets the history settle, and checks it.
func (h *historyLoad) rest() {
	h.await(progressLimit, h.pendingMembership)
	for _, n := range h.living {
		h.keepers[n].WantCopy(h.clock(n))
		h.stepSoon(n)
	}
	h.pass(historyRest)
	h.check()
}
