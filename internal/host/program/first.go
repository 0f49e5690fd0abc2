package program

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// ErrUsage reports that the program has refused its arguments, as package flag does.
var ErrUsage = errors.New("exit status 2")

// ErrKilled reports that a signal has ended the first process.
var ErrKilled = errors.New("has failed")

// first is what the driver knows of the first process.
type first struct {
	host       peer.ID // zero on this machine
	name       string
	works      bool   // it has workers
	member     string // its ID, once it has joined
	returned   bool   // its work is over
	showing    string // the job on cells whose progress is passed on
	progressed bool   // a job on cells has passed its checks
	// waits has its jobs on cells that wait for something, as a parked one does.
	waits map[string]bool
	// saving is set while it is asked to save those.
	saving bool
}

// runFirst returns when the first process has exited. Its result is the job's,
// unless that has one by then.
func (d *driver) runFirst() error {
	run := d.runFirstHere
	if !d.Source.Has(d.node.Platform) {
		run = d.runFirstElsewhere
	}
	exit, err := run()
	if err == nil {
		d.noteExit(d.first.member)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	switch joined := d.first.member != ""; {
	case err != nil:
		return err
	case exit.Signal != "" && joined:
		return fmt.Errorf("the first process of %s %w (%v)", d.Name, ErrKilled, exit)
	case !joined && exit.Code == 0:
		return errDone // it was only asked for its help or its version
	case !joined && exit.Code == 2:
		return fmt.Errorf("%s ended before it called phoenix.Main (%w)", d.Name, ErrUsage)
	case !joined:
		return fmt.Errorf("%s ended before it called phoenix.Main (%v)", d.Name, exit)
	case exit.Code != 0 || d.ctx.Err() == nil && d.began.IsZero():
		return fmt.Errorf("the first process of %s has failed (%v)", d.Name, exit)
	}
	return errDone // it has called os.Exit(0)
}

func (d *driver) runFirstHere() (child.Exit, error) {
	path, discard, err := d.Source.Build(d.ctx, d.node.Platform, d.notify)
	if err != nil {
		return child.Exit{}, err
	}
	defer discard()
	blob, err := d.offer(path, discard)
	if err != nil {
		return child.Exit{}, err
	}
	d.mu.Update(func() {
		d.first.name, d.first.works = d.node.Name(), d.Workers > 0
		d.binaries[d.node.Platform] = func() (distribution.Blob, error) { return blob, nil }
	})
	setup := d.node.setup(d.firstSpec(), d.Workers)
	setup.Node.DriverWait = d.node.Config().DriverWait // it drives the program's jobs on cells
	exit, err := command{
		parent: d.node.Node, path: path, args: d.argv(), setup: setup,
		stdin: d.Stdin, stdout: d.Stdout, stderr: d.Stderr, orders: d.toFirst,
		onReport: func(r parentconn.Report) {
			if r.Joined != "" {
				discard() // from here on, not even a kill leaves the file behind
			}
			d.onFirstReport(r)
		},
	}.run(d.Abort)
	if err != nil {
		err = fmt.Errorf("cannot run %s: %w", d.Name, err)
	}
	return exit, err
}

// firstSpec asks for the first process.
func (d *driver) firstSpec() processSpec {
	return processSpec{Job: d.ID, Attempt: d.Attempt, First: true, Options: d.Options, WaitForRoom: d.WaitForRoom, CheckpointCopies: d.CheckpointCopies}
}

// runFirstElsewhere takes the first member by name that can run the program.
func (d *driver) runFirstElsewhere() (child.Exit, error) {
	_, _, err := d.Source.Build(d.ctx, d.node.Platform, d.notify)
	refused, spec := refusals{err.Error(): {"this machine"}}, d.firstSpec()
	if d.FolderIsLocal {
		spec.Options.CheckpointDir, spec.Options.Resume = "", false
	}
	for m := range d.candidates(refused) {
		d.mu.Update(func() { d.first.host, d.first.name, d.first.works = m.ID, m.Name, true })
		out, err := d.ask(m, spec, d.toFirst, d.Stdout, d.Stderr, func(r parentconn.Report) {
			if r.Joined != "" {
				d.notify(fmt.Sprintf("%s has no build for this machine, so its first process runs on %s, with the files there and no input", d.Name, m.Name))
			}
			d.onFirstReport(r)
		})
		switch joined := d.first.member != ""; {
		case joined && (err != nil || out.Left):
			return out.Exit, fmt.Errorf("%w: %s ran the first process", cell.ErrNodeLost, m.Name)
		case err != nil:
			refused.add(m.Name, err.Error())
		case out.Refusal != "":
			refused.add(m.Name, out.Refusal)
		case !out.Left:
			return out.Exit, nil
		}
	}
	return child.Exit{}, cmp.Or(context.Cause(d.ctx), refused.err())
}

// candidates yields each member that might run the first process once, by name. With
// WaitForRoom it goes on with those that join, until the job ends.
func (d *driver) candidates(refused refusals) iter.Seq[discovery.Member] {
	return func(yield func(discovery.Member) bool) {
		asked, changed := map[peer.ID]bool{}, make(chan struct{}, 1)
		defer d.node.Membership().Subscribe(func(discovery.Member) { cond.Offer(changed, struct{}{}) })()
		isCandidate := func(m discovery.Member) bool { return canHost(m) && m.Matches(d.Options.Where) && !asked[m.ID] }
		for d.ctx.Err() == nil {
			members := d.node.Membership().Members()
			slices.SortFunc(members, func(a, b discovery.Member) int { return cmp.Compare(a.Name, b.Name) })
			if i := slices.IndexFunc(members, isCandidate); i >= 0 {
				if asked[members[i].ID] = true; !yield(members[i]) {
					return
				}
				continue
			}
			if !d.WaitForRoom {
				return
			}
			d.mu.Update(func() { d.waiting = refused.waiting() })
			select {
			case <-changed:
			case <-d.ctx.Done():
			}
		}
	}
}

func (d *driver) onFirstReport(r parentconn.Report) {
	switch {
	case r.Joined != "":
		d.mu.Update(func() { d.first.member = r.Joined })
	case r.Progress != nil:
		d.mu.Update(func() {
			if d.first.progressed, d.first.waits[r.Progress.Job] = true, true; r.Progress.Waiting == "" {
				delete(d.first.waits, r.Progress.Job)
			}
		})
		if d.first.showing = cmp.Or(d.first.showing, r.Progress.Job); d.first.showing == r.Progress.Job {
			d.OnProgress(*r.Progress)
		}
	case r.Summary != nil:
		if d.first.showing == r.Summary.Job {
			d.first.showing = ""
			d.OnProgress(cell.Progress{})
		}
		d.mu.Update(func() {
			add(&d.sum, *r.Summary)
			delete(d.first.waits, r.Summary.Job)
		})
	case r.Saved != nil:
		d.onSaved(*r.Saved)
	case r.Returned:
		d.end(cmp.Or(r.Failure.Err(), errDone))
		d.mu.Update(d.noteReturn)
	}
}

func (d *driver) noteReturn() {
	if !d.first.returned && !d.began.IsZero() {
		d.sum.Job, d.sum.Elapsed = d.ID, time.Since(d.began)
	}
	d.first.returned = true
}

// report lists the nodes that had no cells too.
func (d *driver) report() cell.Report {
	r, nodes := d.sum, d.participants.reports
	if d.first.works {
		nodes = append([]cell.NodeReport{{Name: d.first.name}}, nodes...)
	}
	for _, n := range nodes {
		if !slices.ContainsFunc(d.sum.Nodes, func(other cell.NodeReport) bool { return other.Name == n.Name }) {
			r.Nodes = append(r.Nodes, n)
		}
	}
	return r
}

// add counts a job on cells into a program's report. A node is known by its name,
// so a process that was started again counts as the same.
func add(sum *cell.Report, r cell.Report) {
	sum.Moves += r.Moves
	sum.Checkpoints += r.Checkpoints
	sum.Unsaved += r.Unsaved
	sum.Recoveries += r.Recoveries
	sum.Resumed = sum.Resumed || r.Resumed
	for _, n := range r.Nodes {
		i := slices.IndexFunc(sum.Nodes, func(other cell.NodeReport) bool { return other.Name == n.Name })
		if i < 0 {
			sum.Nodes = append(sum.Nodes, n)
			continue
		}
		was := sum.Nodes[i]
		n.Tasks, n.Work, n.BytesIn = n.Tasks+was.Tasks, n.Work+was.Work, n.BytesIn+was.BytesIn
		sum.Nodes[i] = n
	}
}
