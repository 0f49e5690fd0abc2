package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/internal/host/program/parentconn"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// resumeWait is how long a detached program has to accept or refuse its checkpoint. After
// that it counts as started, as it may have other work to do first.
const resumeWait = 5 * time.Second

// errDone is why a job that has succeeded ends.
var errDone = errors.New("the job is done")

// Job is a program to run.
type Job struct {
	ID, Name string
	// Attempt, if set, keeps the processes apart from those that another driver has
	// started for the same ID: they share no members, spaces or cells.
	Attempt string
	Source  Source
	Args    []string
	Options cell.Options
	// FolderIsLocal says that the CheckpointDir of Options means nothing on another machine.
	// A first process that has to run on one goes without it.
	FolderIsLocal bool
	// WaitForRoom has the job wait for members that can run it, and its jobs on cells for
	// nodes that can hold them, where they would otherwise be refused.
	WaitForRoom bool
	// CheckpointCopies is as in [node.Config].
	CheckpointCopies int
	// Workers are those of the first process, if it runs on this machine.
	Workers int
	// Detached keeps the job off the cluster's list until it has started or must wait
	// for more nodes. The listing is what tells `phx run --detach` that all is well.
	Detached bool

	Stdin *os.File
	// Stdout and Stderr are the first process's. Labelled and Messages get whole lines:
	// the same two outputs of the others, and phx's own messages. All must be safe for
	// concurrent use.
	Stdout, Stderr, Labelled, Messages io.Writer
	// OnProgress is called one call at a time. A program may run several jobs on
	// cells. Each of them, and the wait before, ends with a zero Progress.
	OnProgress func(cell.Progress)
	// Interrupted, if set, is closed when the user asks to stop. Unlike the end of Run's
	// context, that first saves the parked jobs that have no folder; see interrupt.go.
	Interrupted <-chan struct{}
	// Abort ends when there is no time for the processes to exit in good order.
	Abort context.Context
}

// driver decides where a job's processes run, and when they end.
type driver struct {
	Job
	node Node
	// ctx ends once the job has its outcome, which is the cause.
	ctx context.Context
	end context.CancelCauseFunc
	// stop is end for the user's request, at which jobs with a folder take a last checkpoint.
	stop context.CancelCauseFunc
	// others ends when the other processes are to exit.
	others        context.Context
	toFirst       chan parentconn.Order
	othersRunning sync.WaitGroup // the calls of keepRunning
	// withdraw is nil until the cluster lists the job. Only Run's goroutine uses it.
	withdraw func()

	mu           cond.Monitor
	first        first
	participants participants
	binaries     map[string]func() (distribution.Blob, error) // by platform
	releases     []func()
	exited       []string // the latest processes that have exited during the job
	waiting      string   // what the job waits for before it begins
	began        time.Time
	sum          cell.Report // the sum of its jobs on cells
	// outputErr is a failure to write the output, which may come after the outcome.
	outputErr error
}

// Run drives a job until all its processes have exited. The report sums up those
// of its jobs on cells, and has no Job if the program's work never began.
func Run(ctx context.Context, node Node, job Job) (cell.Report, error) {
	d := &driver{
		Job: job, node: node,
		toFirst:      make(chan parentconn.Order, 4), // room for all the orders that it gets
		participants: participants{byID: map[peer.ID]*participant{}, hasWhere: len(job.Options.Where) > 0, waitForRoom: job.WaitForRoom},
		binaries:     map[string]func() (distribution.Blob, error){},
		first:        first{waits: map[string]bool{}},
	}
	ctx, d.stop = context.WithCancelCause(ctx)
	defer d.stop(nil)
	d.ctx, d.end = context.WithCancelCause(ctx)
	others, endOthers := context.WithCancel(context.Background())
	d.others = others
	d.Stdout, d.Labelled = d.checked(job.Stdout), d.checked(job.Labelled)
	var running sync.WaitGroup
	running.Go(d.followInterrupt)
	running.Go(func() {
		d.end(d.runFirst())
		d.mu.Update(d.noteReturn)
	})
	if d.awaitFirst() == nil {
		d.coordinate()
	}
	if d.withdraw != nil {
		d.withdraw()
	}

	// The first process stops its work before the others go, and itself goes after
	// them if it can. So neither side takes the end for a loss to recover from.
	if !errors.Is(context.Cause(d.ctx), errDone) {
		d.toFirst <- parentconn.Order{End: true, Suspend: ctx.Err() != nil}
	}
	_ = d.mu.Await(context.Background(), func() bool { return d.first.returned }) // only a context makes it fail
	d.mu.Lock()
	exited := d.exited
	d.mu.Unlock()
	for _, process := range exited {
		node.dismiss(process)
	}
	endOthers()
	d.othersRunning.Wait()
	d.toFirst <- parentconn.Order{End: true}
	running.Wait()
	if d.first.host == (peer.ID{}) {
		node.dismiss(d.first.member)
	}

	for _, release := range d.releases {
		release()
	}
	err := context.Cause(d.ctx)
	if errors.Is(err, errDone) {
		err = d.outputErr
	} else if d.withdraw == nil {
		return cell.Report{}, err
	}
	return d.report(), err
}

// checked wraps an output, so that the job fails if its results are being lost, as to a
// full disk or a closed pipe.
func (d *driver) checked(output io.Writer) child.WriterFunc {
	return func(b []byte) error {
		if _, err := output.Write(b); err != nil {
			err = fmt.Errorf("cannot pass the program's output on: %w", err)
			d.mu.Update(func() { d.outputErr = err })
			d.end(err)
		}
		return nil // the process is about to be told to end
	}
}

// awaitFirst waits until the first process has joined. If that has to wait for a member
// that can run it, the cluster lists the job meanwhile.
func (d *driver) awaitFirst() error {
	var shown string
	for {
		var joined bool
		var waiting string
		err := d.mu.Await(d.ctx, func() bool {
			joined, waiting = d.first.member != "", d.waiting
			return joined || waiting != shown
		})
		if joined || err != nil {
			return err
		}
		shown = waiting
		d.publish()
		d.OnProgress(cell.Progress{Waiting: waiting})
	}
}

// coordinate starts the members' processes, lets the first one begin, and waits for the
// outcome.
func (d *driver) coordinate() {
	if !d.Detached {
		d.publish()
	}
	defer d.node.Membership().Subscribe(d.memberChanged)()
	members, nodes, err := d.awaitProcesses()
	d.OnProgress(cell.Progress{})
	if err != nil {
		d.end(err)
		return
	}
	d.notify(fmt.Sprintf("job %s runs on %s", d.ID, english.Plural(nodes, "node", "")))
	d.mu.Update(func() { d.waiting, d.began = "", time.Now() })
	if !d.Options.Resume {
		d.publish()
	}
	d.toFirst <- parentconn.Order{Begin: members}
	resuming, cancel := context.WithTimeout(d.ctx, resumeWait)
	defer cancel()
	if _ = d.mu.Await(resuming, func() bool { return d.first.progressed }); d.ctx.Err() == nil {
		d.publish()
	}
	<-d.ctx.Done()
}

// publish has the cluster list the job, unless it does already.
func (d *driver) publish() {
	if d.withdraw == nil {
		d.withdraw = d.node.Control().Publish(control.Program{ID: d.ID, App: d.Name, Priority: d.Options.Priority, Cancel: d.end, Waiting: d.waitingFor})
	}
}

// awaitProcesses waits for the processes that the job starts with. It returns their IDs as
// members, and how many of them have workers.
func (d *driver) awaitProcesses() (members []string, nodes int, err error) {
	const tick = 100 * time.Millisecond
	for {
		d.mu.Lock()
		waiting, err := d.participants.waitingFor(time.Now(), d.first.works, d.Options.MinNodes)
		if waiting == "" {
			defer d.mu.Unlock()
			members = append(d.participants.running(), d.first.member)
			if nodes = len(members); !d.first.works {
				nodes--
			}
			return members, nodes, err
		}
		d.waiting = waiting
		pause, cancel := context.WithTimeout(d.ctx, tick)
		_ = d.mu.Changed.Wait(pause, &d.mu.Mutex) // time passing is a change too
		cancel()
		d.mu.Unlock()
		if d.ctx.Err() != nil {
			return nil, 0, context.Cause(d.ctx)
		}
		if !strings.HasPrefix(waiting, starting) {
			d.publish()
		}
		d.OnProgress(cell.Progress{Waiting: waiting})
	}
}

func (d *driver) waitingFor() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.waiting
}

// binary returns the build for a platform, which this node offers from then on.
func (d *driver) binary(platform string) (distribution.Blob, error) {
	d.mu.Lock()
	get := d.binaries[platform]
	if get == nil {
		get = sync.OnceValues(func() (distribution.Blob, error) {
			path, discard, err := d.Source.Build(d.ctx, platform, d.notify)
			if err != nil {
				return distribution.Blob{}, err
			}
			defer discard()
			if err := d.Source.unchanged(d.ctx, platform); err != nil {
				return distribution.Blob{}, err
			}
			return d.offer(path, discard)
		})
		d.binaries[platform] = get
	}
	d.mu.Unlock()
	return get()
}

// offer keeps the file open, so a member that joins late gets the same program
// even if the user has built it anew. Windows cannot discard it while it is open.
func (d *driver) offer(path string, discard func()) (distribution.Blob, error) {
	blob, release, err := d.node.Files.Offer(path)
	if err == nil {
		d.mu.Update(func() { d.releases = append(d.releases, release, discard) })
	}
	return blob, err
}

func (d *driver) noteExit(process string) {
	const kept = 256 // the cluster has long since given up on earlier ones
	d.mu.Update(func() { d.exited = append(d.exited[max(0, len(d.exited)+1-kept):], process) })
}

func (d *driver) argv() []string { return append([]string{d.Name}, d.Args...) }

func (d *driver) notify(message string) { fmt.Fprintln(d.Messages, message) }
