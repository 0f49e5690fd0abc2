package discovery

import (
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/rpc"
)

// wake asks for a refresh.
func (m *Membership) wake() { cond.Offer(m.refreshDue, struct{}{}) }

// watch refreshes the members after each change, until the membership is closed.
func (m *Membership) watch() {
	var again <-chan time.Time
	for {
		select {
		case <-again:
		case <-m.refreshDue:
		case <-m.net.Changes():
		case <-m.life.Done():
			return
		}
		m.followAddresses()
		m.Refresh()
		m.compact()
		cond.Offer(m.syncDue, struct{}{})
		m.mu.Lock()
		inDoubt, members := m.detector.InDoubt(), max(len(m.members), m.detector.routed)
		m.mu.Unlock()
		if again = nil; inDoubt {
			again = time.After(ReviewInterval)
		}
		if cond.Sleep(m.life, ReviewPause(members)) != nil {
			return
		}
	}
}

// Refresh has the detector review the overlay's changes, and applies the result. When it returns, the
// subscribers have heard of every flow that had ended before the call. It waits for them and for the
// overlay's handlers, so neither may call it, and the caller must hold no lock that they take.
func (m *Membership) Refresh() {
	m.refreshing.Lock()
	defer m.refreshing.Unlock()
	if m.life.Err() != nil {
		return
	}
	survey := m.net.Survey()
	m.mu.Lock()
	self, wasCutOff := m.selfLocked(), m.detector.cutOff
	changes := m.detector.Review(self, survey)
	if self.State != m.members[self.ID].State {
		changes = append(changes, self)
	}
	probes, cutOff := m.detector.Probes(self), m.detector.cutOff
	m.mu.Unlock()

	if cutOff && !wasCutOff && self.Role != Child { // a child's parent says it
		m.log.Warn("no worker answers, so this machine may be cut off: the job waits", "for", self.DriverWait)
	}
	for _, id := range probes {
		probe.Send(m.net.RPC(), id, rpc.None{})
	}
	if len(changes) > 0 {
		m.updateWitnesses() // first, so that a member has its witness once it is known
	}
	for _, member := range changes {
		m.apply(member)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if size := [2]int{len(m.members), m.detector.routed}; size != m.size {
		m.size = size
		m.log.Info("the cluster has changed", "members", size[0], "routes", size[1])
	}
	m.refreshed.Raise()
}

// apply ends or opens the flow with a member whose state has changed, and notifies
// the subscribers.
func (m *Membership) apply(member Member) {
	presentPeer := member.ID != m.net.ID() && !member.State.Gone()
	if member.State == Failed {
		m.net.Sever(member.ID)
	} else if presentPeer && m.net.Admit(member.ID) {
		m.sendStatus(member.ID) // any message in the new flow tells it that the old one has ended
	}
	m.net.SetAwaited(member.ID, member.State == Suspect)
	if member.Away {
		m.log.Info("waiting for a job's driver that is away", "name", member.Name, "for", member.DriverWait)
	}
	if wasPresent := m.notify(member); !presentPeer || wasPresent {
		return
	}
	m.mu.Lock()
	contact, broadcast := m.detector.contact(member.ID), m.leaving || m.self.Revision > 1
	m.mu.Unlock()
	m.net.Introduce(contact) // the overlay forgets a node that is away for long
	if broadcast {
		m.sendStatus(member.ID) // it was not present for broadcastStatus
	}
}

// notify records a member's new state, and calls the subscribers.
func (m *Membership) notify(member Member) (wasPresent bool) {
	m.log.Debug("member", "name", member.Name, "id", member.ID.Short(), "state", member.State)
	m.notifying.Lock()
	defer m.notifying.Unlock()
	m.mu.Lock()
	_, wasPresent = m.members[member.ID]
	if member.State.Gone() {
		delete(m.members, member.ID)
	} else {
		m.members[member.ID] = member
	}
	subscribers := m.subscribers
	m.mu.Unlock()
	for _, s := range subscribers {
		if !s.canceled.Load() {
			s.f(member)
		}
	}
	return wasPresent
}
