package job

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
)

// StragglerWait is how long a plan waits for a node that has not answered its
// invitation, if it can do without. The node gets work later.
const StragglerWait = time.Second

// Member is the driver's record of a node that has workers. It lasts for the whole job.
type Member struct {
	ID    peer.ID
	Index int // in [Members.All]
	Name  string
	State State
	// Leaving is set once the node has said that it leaves the cluster.
	Leaving bool
	// Session is nil unless the node is invited to the current generation.
	*Session

	refusal string // why it does not take part, if it gave a reason
	past    Usage  // of its earlier sessions
}

// State is what has become of a member in the job as a whole.
type State int

// The states. A member that has failed may come back to work; one that has left may not.
const (
	New State = iota // has not accepted an invitation yet
	Working
	Left
	Failed
)

// Session is a member's part in one generation.
type Session struct {
	Phase                   Phase
	Port                    uint64
	Address                 uint64 // in the generation's space, once it is Active
	InvitedAt, LeavingSince time.Time
	// Cells counts the cells that are placed on it.
	Cells int
	// Status and Shards are as last reported.
	Status
	Shards []ShardInfo
	// Involved is set once it may have something that the job needs. From then on,
	// its failure calls for a recovery.
	Involved bool
	// LastOrder and LastWave are the numbers of the latest order and poll that it was sent.
	LastOrder, LastWave uint64
}

// Phase is how far a session has come.
type Phase int

// The phases, in order.
const (
	Invited  Phase = iota
	Accepted       // waits to be admitted to the space
	Active         // takes orders
	Retiring       // is leaving, and has only its last messages to send
)

// Status is what a worker says of itself in every report.
type Status struct {
	Zone, Machine string
	Workers       int
	// WantsToLeave is set if the node is leaving, and LeaveWithin is the time that it has.
	WantsToLeave bool
	LeaveWithin  time.Duration
	// Memory is the node's budget, Capacity what other jobs leave of it, Reserved
	// what the driver has had set aside, and Spare what nothing uses.
	Memory, Capacity, Reserved, Spare int64
	// Done and Wave are the numbers of the latest order carried out and poll answered.
	Done, Wave uint64
	Usage
	// Busy is the core time that Work has taken. Together they give the node's speed.
	Busy time.Duration
	// Dropped counts the shards that it had no room for, or was asked for and lacked.
	Dropped int
	// Ahead and Outranked are as in its [Standing].
	Ahead     int  `json:",omitempty"`
	Outranked bool `json:",omitempty"`
}

// Usage counts the handlers that a worker has run, their work, and the bytes it has received.
type Usage struct {
	Tasks, BytesIn int64
	Work           float64
}

// ShardID names a shard: the part of a checkpoint that one worker saved.
type ShardID struct{ Checkpoint, Port uint64 }

// ShardInfo describes a complete shard in a worker's memory.
type ShardInfo struct {
	ShardID
	Bytes int64
}

// Endpoint returns where the member's frames go. It must have a session.
func (m *Member) Endpoint() ownership.Endpoint { return ownership.Endpoint{Node: m.ID, Port: m.Port} }

// Pending reports whether the member is invited, and not in the space yet.
func (m *Member) Pending() bool { return m.Session != nil && m.Phase < Active }

// Active reports whether the member takes orders.
func (m *Member) Active() bool { return m.Session != nil && m.Phase == Active }

// Staying reports whether the member may be given cells and shards.
func (m *Member) Staying() bool { return m.Active() && !m.Leaving }

// HasCells reports whether any cell is placed on the member.
func (m *Member) HasCells() bool { return m.Session != nil && m.Cells > 0 }

// Holds reports whether the member has a shard, and can be asked for it.
func (m *Member) Holds(id ShardID) bool {
	return m.Active() && slices.ContainsFunc(m.Shards, func(s ShardInfo) bool { return s.ShardID == id })
}

// Total returns the member's usage in all generations.
func (m *Member) Total() Usage {
	if m.Session == nil {
		return m.past
	}
	return Usage{m.past.Tasks + m.Tasks, m.past.BytesIn + m.BytesIn, m.past.Work + m.Work}
}

// EndSession takes the member out of the current generation.
func (m *Member) EndSession() { m.past, m.Session = m.Total(), nil }

// Members is the driver's view of the cluster.
type Members struct {
	*Env
	// Driver is the driver's own node.
	Driver peer.ID

	// All has every node with workers that the job has known. Arrived has those that
	// have worked on it, in the order in which they first did.
	All, Arrived []*Member
	present      []peer.ID // the cluster's members now, observers included
	byID         map[peer.ID]*Member
	lastPort     uint64
	invitation   func(observer bool) (payload, body []byte)
	terms        Terms

	// Events is the job's past, for those who inspect it. The protocol does not read it.
	Events     []inspect.Event
	began      time.Time
	progressAt atomic.Int64 // when a handler last ended, in nanoseconds after began
}

// NewMembers returns the view of a driver that knows of no member yet. invitation
// encodes one. An observer is a node that does not work on the job, and is only told of it.
func NewMembers(env *Env, driver peer.ID, invitation func(observer bool) (payload, body []byte)) *Members {
	return &Members{Env: env, began: env.Now(), Driver: driver, invitation: invitation, byID: map[peer.ID]*Member{}}
}

// Where returns the members that match.
func (ms *Members) Where(match func(*Member) bool) []*Member {
	return slices.DeleteFunc(slices.Clone(ms.All), func(m *Member) bool { return !match(m) })
}

// Any reports whether some member matches.
func (ms *Members) Any(match func(*Member) bool) bool { return slices.ContainsFunc(ms.All, match) }

// InSession returns the member on a node if it has a session, or else nil.
func (ms *Members) InSession(id peer.ID) *Member {
	if m := ms.byID[id]; m != nil && m.Session != nil {
		return m
	}
	return nil
}

// At returns the member that has an address in the generation's space, or nil.
func (ms *Members) At(address uint64) *Member {
	if i := slices.IndexFunc(ms.All, func(m *Member) bool { return m.Session != nil && m.Phase >= Active && m.Address == address }); i >= 0 {
		return ms.All[i]
	}
	return nil
}

// AwaitsStraggler reports whether a plan should wait for an answer to an invitation.
func (ms *Members) AwaitsStraggler() bool {
	return ms.Any(func(m *Member) bool { return m.Pending() && !ms.Passed(m.InvitedAt.Add(StragglerWait)) })
}

// Add invites a node that has joined the cluster: to work, or else as an observer.
func (ms *Members) Add(id peer.ID, name string, works bool) {
	if slices.Contains(ms.present, id) {
		return
	}
	if ms.present = append(ms.present, id); !works {
		ms.sendInvitation(id, true)
		return
	}
	if ms.byID[id] == nil {
		ms.byID[id] = &Member{ID: id, Index: len(ms.All), Name: name}
		ms.All = append(ms.All, ms.byID[id])
	}
	ms.Invite(ms.byID[id])
}

// Remove notes that a node is no longer in the cluster. The caller ends its session.
func (ms *Members) Remove(id peer.ID) {
	ms.present = slices.DeleteFunc(ms.present, func(other peer.ID) bool { return other == id })
}

// Invite begins a session for a member that has none, unless it has refused or gone.
func (ms *Members) Invite(m *Member) {
	if m.Session == nil && m.refusal == "" && m.State != Left && slices.Contains(ms.present, m.ID) {
		ms.sendInvitation(m.ID, false)
		m.Session = &Session{Port: ms.lastPort, InvitedAt: ms.Now()}
		ms.sendTerms(m)
	}
}

func (ms *Members) sendInvitation(id peer.ID, observer bool) {
	ms.lastPort++
	payload, body := ms.invitation(observer)
	ms.SendFrame(DriverPort, ownership.Endpoint{Node: id, Port: ms.lastPort}, KindInvite, payload, body)
}

// Accept takes a member's acceptance of its invitation, and asks the space to admit it.
func (ms *Members) Accept(m *Member, space *Process) {
	space.Admit(ownership.Member{Endpoint: m.Endpoint(), Name: m.Name})
	if m.Phase = Accepted; m.State == New {
		ms.Arrived = append(ms.Arrived, m)
	}
	ms.SetState(m, Working)
}

// Decline takes a member's refusal of its invitation. One that gives a reason is not asked again.
func (ms *Members) Decline(m *Member, reason string, leaving bool) {
	if m.refusal, m.Leaving = reason, leaving; leaving && m.State != Failed {
		ms.SetState(m, Left)
	}
	m.EndSession()
}

// Welcome activates a member that the space has admitted, and reports whether it
// did. If the member's session has ended meanwhile, it is evicted again.
func (ms *Members) Welcome(a delivery.Admission, space *Process) bool {
	m := ms.byID[a.Joiner.Node]
	if !m.Pending() || m.Endpoint() != a.Joiner {
		space.Lose(a.Joiner)
		return false
	}
	for _, admitted := range space.Table().Members() {
		if admitted.Endpoint == a.Joiner {
			m.Phase, m.Address = Active, admitted.Self
		}
	}
	ms.SendFrame(DriverPort, a.Joiner, KindWelcome, nil, a.Snapshot)
	return m.Active()
}

// SetState changes a member's state, and records that in the history. A member
// that has never worked on the job does not count as failed.
func (ms *Members) SetState(m *Member, state State) {
	switch {
	case m.State == New && state == Failed:
		return
	case m.State != Working && state == Working:
		ms.Record(inspect.Joined, m.Name)
	case m.State == Working && state == Failed:
		ms.Record(inspect.Crashed, m.Name)
	case m.State == Working && state == Left:
		ms.Record(inspect.Left, m.Name)
	}
	m.State = state
}

// Refusals returns the reasons for which members have refused the job, or nil if none has.
func (ms *Members) Refusals() error {
	var reasons []string
	for _, m := range ms.All {
		if m.refusal != "" && slices.Contains(ms.present, m.ID) {
			reasons = append(reasons, m.Name+": "+m.refusal)
		}
	}
	if len(reasons) == 0 {
		return nil
	}
	slices.Sort(reasons)
	return fmt.Errorf("no node can run the job (%s)", strings.Join(reasons, "; "))
}

// EndJob tells every node of the cluster that the job is over.
func (ms *Members) EndJob() {
	for _, id := range ms.present {
		ms.SendFrame(DriverPort, ownership.Endpoint{Node: id, Port: DriverPort + 1}, KindEnd, nil, nil)
	}
}

// Record adds an event, and forgets the oldest if there are too many.
func (ms *Members) Record(kind inspect.EventKind, node string) {
	ms.Events = append(ms.Events, inspect.Event{Seconds: ms.Now().Sub(ms.began).Seconds(), Kind: kind, Node: node})
	ms.Events = ms.Events[max(len(ms.Events)-inspect.MaxEvents, 0):]
}

// RecordProgress notes that a handler has ended.
func (ms *Members) RecordProgress() { ms.progressAt.Store(int64(ms.Now().Sub(ms.began))) }

// Ages returns the seconds since the job began, and since a handler last ended. It
// needs no lock, so it works even while the driver is stuck.
func (ms *Members) Ages(now time.Time) (age, still float64) {
	since := now.Sub(ms.began)
	return since.Seconds(), max(0, since-time.Duration(ms.progressAt.Load())).Seconds()
}
