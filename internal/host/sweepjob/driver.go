package sweepjob

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"github.com/phx-grid/phx/internal/files/archive"
	"github.com/phx-grid/phx/internal/files/tempfile"
	"github.com/phx-grid/phx/internal/host/sweep"
	"github.com/phx-grid/phx/internal/job/taskengine"
	"github.com/phx-grid/phx/internal/job/taskexec"
	"github.com/phx-grid/phx/routing/rpc"
	"github.com/phx-grid/phx/vnode/cell"
)

// Source is the tasks of a sweep that are still to run, with their files.
type Source struct {
	// Total counts all the sweep's tasks, and Left those of the source. Both are 0 if that is not known.
	Total, Left int

	inputs iter.Seq2[input, error]
	// transfer writes the archive of a task's --transferfile.
	transfer func(input, io.Writer) error
	// base is the path of the archive of --basefile, or "". close frees it.
	base  string
	close func()
}

// Close frees the source's temporary files.
func (s *Source) Close() { s.close() }

// NewSource returns the tasks of a sweep on this machine, but for those that have finished.
func NewSource(plan sweep.Plan, tasks *sweep.Sweep, finished sweep.Set) (*Source, error) {
	s := &Source{close: func() {}}
	if total, known := tasks.Total(); known {
		s.Total, s.Left = total, max(0, total-finished.Len())
	}
	s.inputs = func(yield func(input, error) bool) {
		for t, err := range tasks.Tasks() {
			if (err != nil || !finished.Has(t.Seq)) && !yield(input{Task: t}, err) {
				return
			}
		}
	}
	s.transfer = func(in input, w io.Writer) error { return pack(w, "--transferfile", in.Task.Transfer) }

	base, err := plan.BaseFiles()
	if err != nil || len(base) == 0 {
		return s, err
	}
	dir, err := tempfile.Dir()
	if err != nil {
		return nil, err
	}
	f, err := os.CreateTemp(dir, "phx-base-")
	if err != nil {
		return nil, err
	}
	s.base, s.close = f.Name(), func() { _ = os.Remove(f.Name()) } // it is among the temporary files
	w := bufio.NewWriter(f)
	if err := cmp.Or(pack(w, "--basefile", base), w.Flush(), f.Close()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func pack(w io.Writer, flag string, files []sweep.File) error {
	var sources []archive.Source
	for _, f := range files {
		sources = append(sources, archive.Source{Path: f.Path, Name: f.Name})
	}
	if _, err := archive.Pack(w, sources...); err != nil {
		return fmt.Errorf("%s: %w", flag, err)
	}
	return nil
}

// Job is a sweep to run.
type Job struct {
	ID     string
	Source *Source
	Sweep  sweep.Options
	// InPlace runs the tasks in the working folder of their nodes, which must be the caller's.
	InPlace bool
	Report  *Report
	cell.Options
	Detached *taskengine.Detached
}

// Run drives a sweep, and gives each result to its report.
func (h Host) Run(ctx context.Context, job Job) (cell.Report, error) {
	p, source := params{InPlace: job.InPlace}, job.Source
	if source.base != "" {
		blob, release, err := h.Files.Offer(source.base)
		if p.Base = &blob; err != nil {
			return cell.Report{}, err
		}
		defer release()
		source.Close() // so that nothing is left if this process is killed
	}
	o := job.Sweep
	report, err := h.Node.Tasks().Run(ctx, taskengine.Spec{
		ID: job.ID, App: taskengine.App{Name: App}, Params: rpc.Marshal(p), Total: int64(source.Left),
		Needs:    taskexec.Needs{CPUs: o.CPUs, Memory: o.MemBytes, PerHost: taskexec.Share(o.Jobs)},
		Lockstep: o.Halt.Action != sweep.Continue,
		Options:  job.Options, Detached: job.Detached, KeepFinished: true,
		Inputs: func(yield func([]byte, error) bool) {
			for in, err := range source.inputs {
				if !yield(rpc.Marshal(in), err) {
					return
				}
			}
		},
		Attach: func(data []byte, w io.Writer) error {
			var in input
			if err := rpc.Unmarshal(data, &in); err != nil {
				return err
			}
			return source.transfer(in, w)
		},
		Output: job.Report.add, Flush: true,
	})
	if errors.Is(err, errHalted) {
		err = nil
	}
	return report, err
}
