package sim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// detachedHost is a node's [replica.Host].
type detachedHost struct {
	*detachedLoad
	node  *node
	table *replica.Table
	disk  *hostDisk
	// processes are those that run. Only sabotage gives a job several on one host.
	processes []*jobProcess
	// refuses is set on a host that takes no copies, and unfit on one that cannot start processes.
	refuses, unfit bool
	ticking        bool
}

// hostDisk outlasts its host.
type hostDisk struct {
	records map[string]record.Record
	files   map[string]map[distribution.Blob]bool
}

type jobProcess struct {
	job           string
	done          float64
	checkpointDue time.Duration
}

// do calls the table, as the host's server does.
func (h *detachedHost) do(call func()) {
	call()
	if h.node.leaving && len(h.processes) == 0 && len(h.table.HandingOver()) == 0 {
		h.node.depart()
	}
	if !h.ticking && h.table.Busy() {
		h.ticking = true
		h.later(replica.TickInterval, func() {
			h.ticking = false
			h.table.Tick()
		})
	}
}

func (h *detachedHost) later(d time.Duration, call func()) { h.node.after(d, func() { h.do(call) }) }

func (h *detachedHost) newFile(job string) distribution.Blob {
	h.blobs++
	blob := distribution.Blob{Size: h.blobs}
	h.addFile(job, blob)
	return blob
}

func (h *detachedHost) addFile(job string, blob distribution.Blob) {
	if h.disk.files[job] == nil {
		h.disk.files[job] = map[distribution.Blob]bool{}
	}
	h.disk.files[job][blob] = true
}

func (h *detachedHost) submit() {
	if h.node.leaving || h.refuses || h.unfit {
		return
	}
	job := fmt.Sprint("job", len(h.jobs))
	h.note("%v is given %s", h.node, job)
	h.jobs = append(h.jobs, job)
	h.table.Submit(record.Record{Job: job, Spec: record.Spec{App: "app", Inputs: []record.File{{Blob: h.newFile(job)}}}})
	_ = h.table.Confirm(job) // Save does not fail
}

// actAsUser fetches the result of a job that the host leads, or now and then cancels it.
func (h *detachedHost) actAsUser() {
	for _, v := range h.table.Views() {
		switch {
		case v.Leader != h.node.id:
		case v.Ended:
			h.reach("result fetched")
			h.table.Update(v.Job, func(r *record.Record) { r.Delivery = record.Fetched })
		case h.oneIn(4):
			h.reach("detached job canceled")
			h.table.Update(v.Job, func(r *record.Record) { r.Outcome = &record.Outcome{Code: 1, Canceled: true, Ended: h.Now()} })
		}
	}
}

func (h *detachedHost) Now() time.Time { return time.Unix(1e9, 0).Add(h.now) }

func (h *detachedHost) Send(to peer.ID, m replica.Message) {
	h.node.send(h.world.node(to), 0, nil, rpc.Marshal(m))
}

// Fetch takes its time, and then gets all the files at once.
func (h *detachedHost) Fetch(r record.Record, from peer.ID) {
	source := h.hosts[h.world.node(from).index]
	h.later(h.upTo(h.fetchTime), func() {
		var err error
		for _, blob := range r.Needed() {
			switch {
			case h.refuses:
				err = errors.New("it has no room")
			case h.disk.files[r.Job][blob]:
			case source.node.dead || source.node.side != h.node.side || !source.disk.files[r.Job][blob]:
				err = errors.New("the file is out of reach")
			default:
				h.addFile(r.Job, blob)
			}
		}
		h.table.Fetched(r.Job, err)
	})
}

func (h *detachedHost) Save(r record.Record) error {
	h.checkSave(r)
	h.disk.records[r.Job] = r
	return nil
}

func (h *detachedHost) Keep(job string, records []record.Record) {
	maps.DeleteFunc(h.disk.files[job], func(blob distribution.Blob, _ bool) bool {
		return !slices.ContainsFunc(records, func(r record.Record) bool { return slices.Contains(r.Needed(), blob) })
	})
	if len(records) == 0 {
		h.checkRemoval(job)
		delete(h.disk.records, job)
	}
}

func (h *detachedHost) Drive(r record.Record) {
	p := &jobProcess{job: r.Job}
	if len(r.Checkpoints) > 0 {
		p.done = h.checkpoints[r.Checkpoints[0].Blob]
	}
	h.note("%v drives %s from %.2f in epoch %d", h.node, r.Job, p.done, r.Term.Epoch)
	h.checkStart(r, p)
	h.processes = append(h.processes, p)
	h.later(h.upTo(stepTime), func() { h.work(p) })
}

func (h *detachedHost) Stop(job string) {
	h.note("%v stops its process of %s", h.node, job)
	if h.table.View(job).Leader != h.node.id {
		h.reach("driver fenced")
	}
	h.processes = filter(h.processes, func(p *jobProcess) bool { return p.job != job || h.ignoresStop })
}

// work is one step of a process.
func (h *detachedHost) work(p *jobProcess) {
	if !slices.Contains(h.processes, p) {
		return
	}
	if h.table.View(p.job).Leader != h.node.id { // by sabotage
		return
	}
	exit := func(change func(*record.Record)) {
		h.processes = without(h.processes, p)
		h.table.Exited(p.job, h.unfit, change)
	}
	checkpoint := func(r *record.Record) {
		blob := h.newFile(p.job)
		h.checkpoints[blob], r.Checkpoints, r.Progress = p.done, []record.File{{Blob: blob}}, max(r.Progress, p.done)
	}
	if h.unfit {
		h.reach("host that cannot drive")
		exit(func(*record.Record) {})
		return
	}
	if p.done += 0.003 * float64(len(h.node.members())); !h.mayFinish {
		p.done = min(p.done, shortOfTheEnd)
	}
	switch {
	case h.node.leaving:
		h.handedOver[p.job] = p.done
		exit(checkpoint)
	case p.done >= 1:
		h.note("%v finishes %s", h.node, p.job)
		exit(func(r *record.Record) {
			r.Outcome = &record.Outcome{Ended: h.Now(), Output: new(h.newFile(p.job))}
		})
	default:
		if h.now >= p.checkpointDue && (h.mayFinish || p.done < shortOfTheEnd) {
			p.checkpointDue = h.now + time.Second
			h.table.Update(p.job, checkpoint)
		}
		h.later(stepTime, func() { h.work(p) })
	}
}
