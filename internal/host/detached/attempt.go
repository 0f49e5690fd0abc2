package detached

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files/compression"
	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/child"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/detached/replica"
	"github.com/phx-grid/phx/internal/host/detached/store"
	"github.com/phx-grid/phx/internal/token"
)

const (
	// maxAttempts is how often a job is started without getting anywhere. One that kills each
	// host that drives it must not take the whole cluster down.
	maxAttempts = 8
	// triesPerHost, times the number of hosts, is how often in a row they may be unfit to drive a
	// job. Each tries once in 10 s, so a full disk or the like has five minutes to be put right.
	triesPerHost = 30
	// restartPause comes before a process that takes the place of one on the same host.
	restartPause = 500 * time.Millisecond
	// endGrace is how long a process has to end its job, before it is killed.
	endGrace = 3 * time.Second
)

// attempt is one process of a job, on the host that leads it.
type attempt struct {
	*Server
	job, id string
	// start is the record as the attempt found it. first is set if it is a new job's.
	start record.Record
	first bool
	// ctx ends when the process is to end without a last checkpoint. Its cause says why.
	ctx  context.Context
	end  context.CancelCauseFunc
	done chan struct{}
	// saveDue has the host look at the checkpoint folder at once.
	saveDue chan struct{}

	// The server's lock guards these.
	log      *record.Log
	progress float64
	// canceled is set by `phx cancel` and `phx stop`, and final once the attempt has given the job its outcome.
	canceled error
	final    bool

	// Only run uses the rest.
	setup   Setup
	repeats map[bool]*record.Repeats // by whether they are for standard error
	saver
}

func (s *Server) newAttempt(r record.Record) *attempt {
	a := &attempt{
		Server: s, job: r.Job, id: rand.Text()[:8], start: r, first: r.Revision == 1 && r.Term.Epoch == 1, progress: r.Progress,
		done: make(chan struct{}), saveDue: make(chan struct{}, 1), repeats: map[bool]*record.Repeats{}, saver: saver{checkpoints: r.Checkpoints, logFile: r.Log},
	}
	a.ctx, a.end = context.WithCancelCause(s.work.Life)
	var err error
	if a.log, err = s.loadLog(&r); err != nil {
		a.log.Write(true, fmt.Appendf(nil, "phx: %v\n", err))
	} else {
		a.savedLog = a.log.Revision()
	}
	if s.stopping() {
		a.cancel(control.ErrStopped)
	}
	return a
}

// cancel needs the lock.
func (a *attempt) cancel(cause error) {
	a.canceled = cmp.Or(a.canceled, cause)
	a.end(cause)
}

// update changes the job's record, unless the attempt has been fenced.
func (a *attempt) update(change func(*record.Record)) {
	a.do(func() {
		if a.attempts[a.job] == a {
			a.table.Update(a.job, change)
		}
	})
}

// notef adds a line of phx's own to the job's log.
func (a *attempt) notef(format string, args ...any) {
	a.mu.Update(func() { a.log.Write(true, fmt.Appendf(nil, format+"\n", args...)) })
}

func (a *attempt) run() {
	defer close(a.done)
	defer a.end(nil)
	dir, err := a.store.WorkDir()
	var report Report
	if err == nil {
		defer os.RemoveAll(dir) //nolint:errcheck // a leftover goes with the host's folder
		report, err = a.execute(dir)
	}
	a.conclude(report, err)
}

// execute returns an error if this host cannot start the process.
func (a *attempt) execute(dir string) (report Report, err error) {
	if a.start.Attempts >= maxAttempts {
		report.Outcome = record.Outcome{Code: 1, Error: fmt.Sprintf(
			"the job's driver has been started %d times without reaching a checkpoint; `phx logs %s` and its hosts' logs may say why", maxAttempts, a.job)}
		return report, nil
	}
	if err := a.prepare(dir); err != nil {
		return report, err
	}
	a.introduce()
	if a.ctx.Err() != nil || a.work.Leaving.Err() != nil {
		return Report{Outcome: record.Outcome{Code: 1}, Retry: true}, nil
	}
	exit, err := a.runProcess()
	if err != nil {
		return report, fmt.Errorf("the host cannot run its own executable: %w", err)
	}
	if data, err := os.ReadFile(a.setup.ReportFile); err != nil || json.Unmarshal(data, &report) != nil {
		_, dirErr := os.Stat(dir) // a cleaner of caches may have taken it
		report = Report{Retry: exit.Signal != "" || dirErr != nil, Outcome: record.Outcome{
			Code: cmp.Or(exit.Code, 1), Error: fmt.Sprintf("the job's process has given no outcome (%v): `phx logs %s` may say why", exit, a.job),
		}}
	}
	return report, nil
}

// prepare lays the job's files out in a folder, under names like those that the user gave them.
func (a *attempt) prepare(dir string) (err error) {
	spec, cfg := a.start.Spec, a.node.Config()
	a.setup = Setup{
		Job: a.job, App: spec.App, Attempt: a.id, Again: !a.first, Begun: !a.first && (a.start.Progress > 0 || len(a.start.Checkpoints) > 0),
		Copies: replica.Copies - 1, Paused: a.start.Paused, Host: a.self, Name: DriverName(a.node.Name()), Links: cfg.Links, LeaveTimeout: cfg.LeaveTimeout, ReportFile: filepath.Join(dir, "report.json"),
	}
	a.setup.Seed, a.setup.Listen = host.ChildAddrs(a.node.Net().Bound())
	place := func(f record.File, names ...string) string {
		path := filepath.Join(dir, filepath.Join(names...))
		err = cmp.Or(err, store.LinkOrCopy(a.store.Path(a.job, f.Blob), path))
		return path
	}
	for i, f := range spec.Builds {
		name := "program"
		if runtime.GOOS == "windows" {
			name += ".exe"
		}
		path := place(f, "build", strconv.Itoa(i), name)
		a.setup.Builds, err = append(a.setup.Builds, path), cmp.Or(err, os.Chmod(path, 0o700))
	}
	for i, f := range spec.Inputs {
		a.setup.Inputs = append(a.setup.Inputs, place(f, "in", strconv.Itoa(i), baseName(f.Name)))
	}
	if out := spec.Output; out != nil {
		if a.setup.Output = filepath.Join(dir, "out", baseName(out.Path)); out.Gzip && compression.ByName(a.setup.Output) == "" {
			a.setup.Output += ".gz"
		}
		err = cmp.Or(err, os.Mkdir(filepath.Join(dir, "out"), 0o700))
	}
	if a.first && spec.Home != nil && spec.CheckpointDir != "" { // the user has chosen this disk for them
		a.checkpointDir = spec.CheckpointDir
		return err
	}
	a.checkpointDir = filepath.Join(dir, "checkpoints")
	a.setup.CheckpointDir, a.setup.Resume = a.checkpointDir, len(a.start.Checkpoints) > 0
	for _, f := range a.start.Checkpoints {
		place(f, "checkpoints", filepath.FromSlash(f.Name))
	}
	return cmp.Or(err, os.MkdirAll(a.checkpointDir, 0o700))
}

// baseName keeps the end of a file's name, by which an app may tell its format. The name may be from another system.
func baseName(path string) string {
	const maxBytes = 64
	name := path[strings.LastIndexAny(path, `/\:`)+1:]
	return "_" + strings.ToValidUTF8(name[max(0, len(name)-maxBytes):], "_")
}

// introduce says in the log who drives the job now, and counts the attempt.
func (a *attempt) introduce() {
	from := "its beginning"
	if len(a.start.Checkpoints) > 0 {
		from = "its newest checkpoint"
	}
	switch name := a.node.Name(); {
	case a.first:
		return
	case a.start.MemberID == a.self:
		_ = cond.Sleep(a.ctx, restartPause) // execute looks at ctx
		a.notef("%s starts the job again from %s", name, from)
	default:
		a.notef("%s takes the job over from %s, and goes on from %s", name, a.start.Member, from)
		a.node.History().Record(historyOf(a.start).TakenOver(a.start.Term.Epoch, a.start.Member+" drove it before"))
	}
	if a.start.Spec.Home != nil && a.start.Spec.CheckpointDir != "" && a.start.LeftFolder.IsZero() {
		a.start.LeftFolder = time.Now()
	}
	a.update(func(r *record.Record) {
		r.Member, r.MemberID, r.Attempts, r.LeftFolder = a.node.Name(), a.self, r.Attempts+1, a.start.LeftFolder
	})
}

// runProcess saves the process's work while it runs. When the host leaves, the process
// gets SIGTERM, at which `phx run` takes a last checkpoint.
func (a *attempt) runProcess() (child.Exit, error) {
	stdin, toProcess, err := os.Pipe()
	if err != nil {
		return child.Exit{}, err
	}
	defer toProcess.Close()
	setup, _ := json.Marshal(a.setup) // it has only strings and numbers
	cmd := child.Self(context.Background(), a.start.Spec.Args...)
	cmd.Env = append(os.Environ(), token.Env+"="+a.node.Config().Token, setupEnv+"="+string(setup))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, a.output(false), a.output(true)
	p, err := child.Start(cmd)
	if stdin.Close(); err != nil {
		return child.Exit{}, err
	}
	defer context.AfterFunc(a.work.Life, p.Kill)()
	defer context.AfterFunc(a.work.Leaving, func() {
		if !a.stopping() {
			p.Signal(syscall.SIGTERM)
		}
	})()
	defer context.AfterFunc(a.ctx, func() {
		if toProcess.Close(); errors.Is(context.Cause(a.ctx), errNoTime) {
			p.Kill()
		}
		time.AfterFunc(endGrace, p.Kill)
	})()
	defer cond.Go(a.ctx, a.keepSaving)()
	return p.Wait(), nil
}

// output returns the writer for one of the process's outputs, which leaves out what earlier attempts have printed.
func (a *attempt) output(stderr bool) child.WriterFunc {
	a.mu.Lock()
	defer a.mu.Unlock()
	repeats, offset := a.log.Repeats(stderr), int64(0)
	a.repeats[stderr] = repeats
	return func(p []byte) error {
		news := repeats.Filter(offset, p)
		offset += int64(len(p))
		a.mu.Update(func() { a.log.Write(stderr, news) })
		return nil
	}
}

// flushOutputs is for the end of the job.
func (a *attempt) flushOutputs() {
	for stderr, repeats := range a.repeats {
		a.mu.Update(func() { a.log.Write(stderr, repeats.Flush()) })
	}
}
