// Package engine runs jobs written on package cell.
//
// Each job has a space of its own, in which a cell is an ID. The process that
// calls [Engine.Run] is the job's driver: it invites every member of the
// cluster, plans where the cells go, and tells when all is quiet. A node that
// accepts starts a worker, which runs the handlers of the cells that it holds.
// Cells talk to each other directly, and move by the space's Transfer.
package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/overlay"
	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode/cell"
)

var (
	errStopped  = errors.New("the driver's node has stopped")
	errJobEnded = errors.New("the job has ended")
)

// Config is what an engine needs of its node.
type Config struct {
	Net     *overlay.Overlay
	Members *discovery.Membership
	Spaces  *space.Host
	// Apps are those whose jobs the node works on, beside the ones it drives.
	Apps []cell.App
	// Workers is how many handlers run at once, over all jobs.
	Workers int
	// Memory is the bytes that all jobs may use together.
	Memory int64
	Logger *slog.Logger
}

// JobInfo names a running job.
type JobInfo struct {
	ID, App string
	Driver  peer.ID
}

// Engine is one node's part in all jobs.
type Engine struct {
	cfg         Config
	log         *slog.Logger
	cores       chan struct{} // holds a token for each running handler
	memory      *budget
	unsubscribe func()
	workers     sync.WaitGroup

	mu     sync.Mutex
	heard  map[string]*heardJob
	driven map[string]*driver
	// A node that is draining takes no new jobs, and one that is closed starts nothing.
	draining, closed bool
}

// heardJob is a job that this node was invited to.
type heardJob struct {
	JobInfo
	end context.CancelCauseFunc
}

// New takes the overlay's jobs channel, so it must come before its Start.
func New(cfg Config) *Engine {
	e := &Engine{
		cfg:    cfg,
		log:    cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)),
		cores:  make(chan struct{}, cfg.Workers),
		memory: &budget{total: cfg.Memory},
		heard:  map[string]*heardJob{},
		driven: map[string]*driver{},
	}
	cfg.Net.Handle(overlay.ChannelJobs, e.receive)
	e.unsubscribe = cfg.Members.Subscribe(e.memberChanged)
	return e
}

// Run drives a job; see [cell.Cluster].
func (e *Engine) Run(ctx context.Context, spec cell.Spec) (cell.Report, error) {
	d, err := newDriver(ctx, e, spec)
	if err != nil {
		return cell.Report{}, err
	}
	defer d.fail(errJobEnded)
	e.mu.Lock()
	if e.draining {
		e.mu.Unlock()
		return cell.Report{}, errStopped
	}
	e.driven[d.id] = d
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.driven, d.id)
		close(d.done)
	}()
	return d.run()
}

// Jobs lists the jobs of the cluster.
func (e *Engine) Jobs() []JobInfo {
	e.mu.Lock()
	defer e.mu.Unlock()
	jobs := make([]JobInfo, 0, len(e.heard))
	for _, j := range e.heard {
		jobs = append(jobs, j.JobInfo)
	}
	slices.SortFunc(jobs, func(a, b JobInfo) int { return cmp.Compare(a.ID, b.ID) })
	return jobs
}

func (e *Engine) driver(job string) *driver {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.driven[job]
}

// Progress reports on a job, if this node drives it.
func (e *Engine) Progress(job string) (cell.Progress, bool) {
	if d := e.driver(job); d != nil {
		return d.progress(), true
	}
	return cell.Progress{}, false
}

// Cancel ends a job, and reports whether this node drives it.
func (e *Engine) Cancel(job string) bool {
	d := e.driver(job)
	if d != nil {
		d.fail(cell.ErrCanceled)
	}
	return d != nil
}

// Drain takes no more jobs, and waits for those that this node drives: a driver
// cannot move. It fails the ones that are running when ctx ends.
func (e *Engine) Drain(ctx context.Context) error {
	var errs []error
	for _, d := range e.stop() {
		select {
		case <-d.done:
		case <-ctx.Done():
			d.fail(errStopped)
			errs = append(errs, fmt.Errorf("job %s, which this node drives, had not finished: %w", d.id, ctx.Err()))
		}
	}
	return errors.Join(errs...)
}

func (e *Engine) stop() (driven []*driver) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.draining = true
	for _, d := range e.driven {
		driven = append(driven, d)
	}
	return driven
}

// Close drops all jobs, and waits for the handlers that are running.
func (e *Engine) Close() {
	for _, d := range e.stop() {
		d.fail(errStopped)
	}
	e.mu.Lock()
	e.closed = true
	e.mu.Unlock()
	e.unsubscribe()
	e.forget(func(*heardJob) bool { return true })
	e.workers.Wait()
}

func (e *Engine) forget(match func(*heardJob) bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, j := range e.heard {
		if match(j) {
			j.end(errJobEnded)
			delete(e.heard, id)
		}
	}
}

func (e *Engine) memberChanged(m discovery.Member) {
	if gone(m) {
		e.forget(func(j *heardJob) bool { return j.Driver == m.ID })
	}
}

func gone(m discovery.Member) bool { return m.State == discovery.Left || m.State == discovery.Failed }

func (e *Engine) tell(node peer.ID, n notice) {
	head, _ := json.Marshal(n) // a notice has nothing that could fail to encode
	e.cfg.Net.Send(node, overlay.ChannelJobs, head, n.params)
}

func (e *Engine) receive(from peer.ID, head, body []byte) {
	n := notice{params: body}
	if err := json.Unmarshal(head, &n); err != nil {
		e.log.Warn("bad notice of a job", "node", from.Short(), "error", err)
		return
	}
	switch n.Kind {
	case noticeInvite:
		e.invited(from, n)
	case noticeEnd:
		e.forget(func(j *heardJob) bool { return j.ID == n.Job })
	default:
		if d := e.driver(n.Job); d != nil {
			d.noticed(from, n)
		}
	}
}

func (e *Engine) invited(by peer.ID, n notice) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.heard[n.Job] != nil || e.closed {
		return
	}
	ctx, end := context.WithCancelCause(context.Background())
	e.heard[n.Job] = &heardJob{JobInfo{ID: n.Job, App: n.App, Driver: by}, end}
	app, known := e.app(n)
	switch {
	case e.cfg.Workers == 0 || e.draining && e.driven[n.Job] == nil:
		e.tell(by, notice{Kind: noticeDecline, Job: n.Job})
	case !known:
		e.tell(by, notice{Kind: noticeDecline, Job: n.Job, Error: fmt.Sprintf("it has no app %q", n.App)})
	default:
		e.workers.Go(func() {
			if err := work(ctx, e, by, app, n); err != nil {
				e.log.Warn("sitting a job out", "job", n.Job, "error", err)
				e.tell(by, notice{Kind: noticeDecline, Job: n.Job, Error: err.Error()})
			}
		})
	}
}

func (e *Engine) app(n notice) (cell.App, bool) {
	if d := e.driven[n.Job]; d != nil {
		return d.spec.App, true
	}
	i := slices.IndexFunc(e.cfg.Apps, func(a cell.App) bool { return a.Name == n.App })
	if i < 0 {
		return cell.App{}, false
	}
	return e.cfg.Apps[i], true
}
