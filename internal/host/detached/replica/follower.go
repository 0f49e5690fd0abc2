package replica

import (
	"cmp"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// failedLeaderWait lets a leader come back that was lost only for a moment, as when a flow is reset.
	failedLeaderWait = time.Second
	// adoptionWait lets a host that has just started hear of the others before it takes a job over.
	adoptionWait = 2 * time.Second
	// electionRetry is how long a host waits for a better candidate to take over, before it asks again.
	electionRetry = time.Second
	// leaderlessListing is how long a host without a copy still lists a job that has lost its leader.
	leaderlessListing = 15 * time.Second
)

// follower is the state of a replica that does not lead.
type follower struct {
	// fetching is the copy whose files are on their way, and next the one that waits for it.
	fetching, next *offer
	// dropped is a copy that was given up during a fetch. It stays on disk until that ends, so its files must too.
	dropped *record.Record
	// unanswered has the hosts that an election waits for. It is nil between elections,
	// and the next begins no sooner than electAt.
	unanswered map[peer.ID]bool
	electAt    time.Time
	// listedUntil is set if there is neither a copy here nor a leader.
	listedUntil time.Time
}

// offer is a record that another host has sent.
type offer struct {
	record.Record
	from peer.ID
}

// leader returns the other host that leads with the newest record, unless this one's is newer.
func (r *replica) leader() (id peer.ID, leader *other) {
	for candidate, o := range r.others {
		if o.Leads && !r.version().After(o.Version) && (leader == nil || o.Version.After(leader.Version)) {
			id, leader = candidate, o
		}
	}
	return id, leader
}

// follow holds an election if the job has no leader. The host asks all others for their
// versions, and takes over if its own is the newest.
func (r *replica) follow() {
	id, leader := r.leader()
	switch {
	case r.own == nil:
		r.forgetIfOver(leader)
	case leader != nil:
		if r.unanswered = nil; leader.told != r.version() { // the copy has come from elsewhere
			r.send(id, Message{Kind: Status})
		}
	case r.unanswered == nil && !r.passed(r.electAt):
	case r.unanswered == nil:
		r.unanswered = map[peer.ID]bool{}
		for _, id := range r.memberIDs() {
			r.query(id)
		}
		fallthrough
	default:
		if len(r.unanswered) == 0 {
			r.endElection()
		}
	}
}

func (r *replica) query(id peer.ID) {
	r.unanswered[id] = true
	r.send(id, Message{Kind: Query})
}

func (r *replica) endElection() {
	r.unanswered = nil
	for id, o := range r.others {
		if cmp.Or(o.Version.Compare(r.version()), prefer(!o.Leaving, !r.leaving()), r.self.ID.Compare(id)) > 0 {
			r.electAt = r.host.Now().Add(electionRetry)
			r.wakeAt = r.electAt
			return
		}
	}
	r.takeOver()
}

// prefer orders true after false.
func prefer(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return 1
	}
	return -1
}

// forgetIfOver drops a job that this host has no copy of, once there is nothing to list.
func (r *replica) forgetIfOver(leader *other) {
	switch {
	case r.fetching != nil:
	case leader != nil && !leader.Ended:
		r.listedUntil = time.Time{}
	case leader != nil || r.heardOfEnd():
		delete(r.jobs, r.job)
	case r.listedUntil.IsZero():
		r.listedUntil = r.host.Now().Add(leaderlessListing)
		r.wakeAt = r.listedUntil
	case r.passed(r.listedUntil):
		delete(r.jobs, r.job)
	}
}

// heardOfEnd reports whether the job has ended, or nothing is known of it.
func (r *replica) heardOfEnd() bool {
	for _, o := range r.others {
		if o.Ended {
			return true
		}
	}
	return r.app == ""
}

// takeCopy fetches one record at a time, so that a slow host gets through one while newer ones appear.
func (r *replica) takeCopy(o offer) {
	switch {
	case !o.Version().After(r.version()):
		r.send(o.from, Message{Kind: Status})
	case r.fetching == nil:
		r.fetching = &o
		r.host.Fetch(o.Record, o.from)
	default:
		if r.next != nil {
			r.send(r.next.from, Message{Kind: Refusal, Reason: "it is busy with another leader's copy"})
		}
		r.next = &o
	}
}

// Fetched ends a call of [Host.Fetch].
func (t *Table) Fetched(job string, err error) {
	r := t.jobs[job]
	o, next := r.fetching, r.next
	r.fetching, r.next = nil, nil
	if err == nil && o.Version().After(r.version()) {
		r.resign() // it may have taken over meanwhile
		err = r.store(o.Record)
	}
	if err != nil {
		r.send(o.from, Message{Kind: Refusal, Reason: err.Error()})
	} else {
		r.send(o.from, Message{Kind: Status})
	}
	if next != nil {
		r.takeCopy(*next)
	}
	r.sweep()
	r.step()
}

// store makes a record this host's copy, once it is on disk.
func (r *replica) store(rec record.Record) error {
	if err := r.host.Save(rec); err != nil {
		return err
	}
	r.own, r.app = &rec, rec.Spec.App
	return nil
}
