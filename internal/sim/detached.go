package sim

import (
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/internal/host/distribution"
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
