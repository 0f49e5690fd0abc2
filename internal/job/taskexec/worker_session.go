package taskexec

import (
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/routing/peer"
)

// orphanWait is how long the tasks of a detached job run on without a driver. A takeover takes seconds.
const orphanWait = time.Minute

// session is one driver's invitation. A detached job may have two drivers for a while. The
// worker stays with the first until that has gone, and only then answers the other.
type session struct {
	driver peer.ID
	number uint64
	terms  job.Terms
	probe  uint64
}

// Receive takes an order.
func (w *Worker) Receive(from peer.ID, o Order) {
	i := slices.IndexFunc(w.sessions, func(s session) bool { return s.driver == from })
	switch {
	case o.Invite != nil && i < 0:
		i, w.sessions = len(w.sessions), append(w.sessions, session{driver: from, number: o.Session})
	case o.Invite != nil:
		w.sessions[i].number = o.Session
	case i < 0 || w.sessions[i].number != o.Session:
		Disown(from, o, w.cfg.Host.Send)
		return
	}
	s := &w.sessions[i]
	if s.probe = max(s.probe, o.Probe); o.Terms != nil {
		s.terms = *o.Terms
	}
	switch {
	case o.End:
		w.dropSession(i, false)
	case i > 0:
	case o.Invite != nil:
		w.open(*o.Invite)
		w.answer()
	default:
		w.obey(o)
	}
}

// Disown answers an order of a session that the node does not have, so that the driver invites it again.
func Disown(from peer.ID, o Order, send func(peer.ID, Report)) {
	if !o.End {
		send(from, Report{Job: o.Job, Session: o.Session, Quit: true})
	}
}

// open finds out, at the first invitation, how many tasks the node can run at once.
func (w *Worker) open(invitation Invitation) {
	if w.invitation != nil {
		return
	}
	invitation.Needs.CPUs = max(invitation.Needs.CPUs, 1)
	if w.invitation = &invitation; invitation.Observer {
		return
	}
	needs, cores, memory := invitation.Needs, w.cfg.Cores, w.cfg.Memory.Total()
	slots := cores / needs.CPUs
	if share := needs.PerHost; share != (Share{}) {
		slots = min(slots, max(1, cores*share.Percent/100+share.Count))
	}
	if needs.Memory > 0 {
		slots = int(min(int64(slots), memory/needs.Memory))
	}
	switch err := w.cfg.Host.Open(invitation); {
	case err != nil:
		w.refusal = err.Error()
	case needs.CPUs > cores:
		w.refusal = fmt.Sprintf("a task needs %d CPUs, and --workers is %d", needs.CPUs, cores)
	case slots == 0:
		w.refusal = fmt.Sprintf("a task needs %s, and --memory is %s", humanize.IBytes(uint64(needs.Memory)), humanize.IBytes(uint64(memory)))
	default:
		w.slots = slots
	}
}

// answer begins the first session, with all that the worker has from earlier ones.
func (w *Worker) answer() {
	w.queue, w.urgent = nil, !w.invitation.Observer
	w.report = Report{Slots: w.slots, Started: slices.Concat(sortedKeys(w.unsaved), sortedKeys(w.running))}
	for _, seq := range sortedKeys(w.unsaved) {
		w.report.Results = append(w.report.Results, w.unsaved[seq])
	}
	w.cfg.Lease.SetTerms(w.sessions[0].terms)
}

func (w *Worker) obey(o Order) {
	for _, seq := range o.Saved {
		w.unsaved[seq].Attachment.Close()
		delete(w.unsaved, seq)
	}
	if o.Recall {
		w.returnQueue()
	}
	for _, t := range o.Tasks {
		if w.has(t.Seq) { // from an earlier session, and another worker had it too
			w.report.Started = append(w.report.Started, t.Seq)
		} else {
			w.queue = append(w.queue, t)
		}
	}
	if o.Terms != nil {
		w.cfg.Lease.SetTerms(*o.Terms)
	}
	w.urgent = w.urgent || o.Recall || o.Probe > 0
}

// Lost tells of a member that has left or failed, or that messages to or from it may be lost.
func (w *Worker) Lost(id peer.ID) {
	if i := slices.IndexFunc(w.sessions, func(s session) bool { return s.driver == id }); i >= 0 {
		// The news of the loss may be older than the session, which the driver then still counts on.
		Disown(id, Order{Job: w.cfg.Job, Session: w.sessions[i].number}, w.cfg.Host.Send)
		w.dropSession(i, w.invitation.Detached)
	}
}

func (w *Worker) dropSession(i int, awaitNext bool) {
	switch w.sessions = slices.Delete(w.sessions, i, i+1); {
	case i > 0:
	case len(w.sessions) > 0:
		w.answer()
	case awaitNext:
		w.queue, w.orphanUntil = nil, w.cfg.Host.Now().Add(orphanWait)
	default:
		w.Close()
	}
}

// Drivers returns the job's app, and the nodes that have said that they drive it.
func (w *Worker) Drivers() (app string, drivers []peer.ID) {
	for _, s := range slices.Backward(w.sessions) {
		app, drivers = w.invitation.App, append(drivers, s.driver)
	}
	return app, drivers
}

func (w *Worker) sendReport() {
	r := w.report
	if w.report, w.urgent = (Report{}), false; len(w.sessions) > 0 {
		s := w.sessions[0]
		r.Job, r.Session, r.Probe, r.Waiting, r.Leaving, r.Refusal = w.cfg.Job, s.number, s.probe, w.waiting, w.leaving, w.refusal
		w.cfg.Host.Send(s.driver, r)
	}
}
