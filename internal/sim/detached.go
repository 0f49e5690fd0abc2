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

const (
	detachedFaults = 25
	// stepTime is how often a job's process gets further.
	stepTime      = 250 * time.Millisecond
	shortOfTheEnd = 0.9
)

// detachedLoad is detached jobs, whose records the hosts copy and take over. A job's process is
// only a counter, which rises the faster the more members its host has.
type detachedLoad struct {
	*world
	hosts []*detachedHost // by node
	jobs  []string
	// Until mayFinish is set, the processes stop short of their ends.
	mayFinish bool
	fetchTime time.Duration
	blobs     int64
	// ignoresStop keeps a process running that is to be fenced, to show that the checks notice.
	ignoresStop bool
	detachedFacts
}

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

func newDetachedLoad(w *world) workload {
	return &detachedLoad{
		world: w, mayFinish: w.oneIn(2), fetchTime: pick(w, w.latency, 500*time.Millisecond, 3*time.Second),
		detachedFacts: newDetachedFacts(),
	}
}

func (d *detachedLoad) start(n *node) {
	h := &detachedHost{detachedLoad: d, node: n, disk: &hostDisk{map[string]record.Record{}, map[string]map[distribution.Blob]bool{}}}
	h.refuses, h.unfit = !d.healed && n.index > 0 && d.oneIn(12), !d.healed && n.index > 0 && d.oneIn(12)
	h.table = replica.NewTable(h, memberOf(n))
	d.hosts = append(d.hosts, h)
}

func memberOf(n *node) replica.Member { return replica.Member{ID: n.id, Machine: n.machine} }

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

func (d *detachedLoad) found(n, other *node) {
	h, m := d.hosts[n.index], memberOf(other)
	m.Leaving = other.leaving
	h.do(func() { h.table.Found(m) })
}

func (d *detachedLoad) lost(n, other *node) {
	h, failed := d.hosts[n.index], !n.remote(other).left
	d.anyFailure = d.anyFailure || failed
	h.do(func() { h.table.Lost(other.id, failed) })
}

func (d *detachedLoad) receive(n, from *node, _, body []byte) {
	var m replica.Message
	if err := rpc.Unmarshal(body, &m); err != nil {
		d.violate(jobsLast, "%v cannot read a message of %v: %v", n, from, err)
	}
	d.note("%v hears from %v of %s: kind %d, %+v", n, from, m.Job, m.Kind, m.State)
	h := d.hosts[n.index]
	h.do(func() { h.table.Receive(from.id, m) })
	h.checkFenced(m)
}

func (d *detachedLoad) leave(n *node, limit time.Duration) {
	h := d.hosts[n.index]
	for _, other := range without(d.living, n) {
		other.after(d.upTo(4*d.latency), func() {
			if other.remote(n).present {
				d.found(other, n)
			}
		})
	}
	h.do(h.table.Leave)
	n.after(limit, func() {
		d.anyFailure = d.anyFailure || !n.departing
		n.depart()
	})
}

func (d *detachedLoad) ended(n *node) {
	h := d.hosts[n.index]
	d.anyFailure, h.processes = d.anyFailure || !n.departing || len(h.disk.records) > 0, nil
}

func (d *detachedLoad) run() {
	d.pass(d.upTo(2 * time.Second))
	for i := range detachedFaults {
		switch h := d.hosts[pick(d.world, d.living...).index]; {
		case i == 0 || len(d.jobs) < 3 && d.oneIn(4):
			h.node.do(func() { h.do(h.submit) })
		case d.oneIn(8):
			h.node.do(func() { h.do(h.actAsUser) })
		case d.harsh && d.oneIn(10):
			d.wave(func(*node) bool { return false })
		case d.harsh && d.oneIn(10): //nolint:gocritic // it is a draw of its own
			d.reboot(pick(d.world, d.hosts...))
		case d.harsh && d.oneIn(20): // long enough for both sides to finish
			d.separate(1, d.oneIn(2), filter(d.living, func(*node) bool { return d.oneIn(2) })...)
			d.pass(d.upTo(90 * time.Second))
			d.reunite()
		case d.oneIn(2): // faults favour the hosts that drive
			d.inject(pick(d.world, append(filter(d.living, d.drives), h.node)...))
		default:
			d.inject(h.node)
		}
		d.pass(d.upTo(pick(d.world, d.latency, time.Second, 8*time.Second)))
	}
	d.heal()
	d.forgetLostResults()
	for _, h := range d.hosts {
		h.refuses, h.unfit = false, false
	}
	d.pass(leaveTimeout)
	d.await(progressLimit, d.pendingMembership)
	for _, h := range d.hosts { // the machines that have a lost job start again
		if slices.ContainsFunc(d.jobs, func(job string) bool { _, has := h.disk.records[job]; return has && len(d.holders(job)) == 0 }) {
			d.reboot(h)
		}
	}
	d.await(progressLimit, d.pendingDrivers)
	d.mayFinish = true
	d.await(progressLimit, d.pendingResults)
	d.checkResults()
}

func (d *detachedLoad) drives(n *node) bool { return len(d.hosts[n.index].processes) > 0 }

// reboot starts a new host on the disk of one that has gone.
func (d *detachedLoad) reboot(old *detachedHost) {
	if !old.node.dead || len(old.disk.records) == 0 {
		return
	}
	d.reach("job found on a disk")
	d.addHost()
	h := d.hosts[len(d.hosts)-1]
	h.disk, old.disk = old.disk, h.disk
	// As the store does, it drops the files of a first copy that was cut short.
	maps.DeleteFunc(h.disk.files, func(job string, _ map[distribution.Blob]bool) bool { return h.disk.records[job].Job == "" })
	h.node.do(func() {
		for _, job := range slices.Sorted(maps.Keys(h.disk.records)) {
			h.do(func() { _ = h.table.Adopt(h.disk.records[job]) }) // Save does not fail
		}
	})
}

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
