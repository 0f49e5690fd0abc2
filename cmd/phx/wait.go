package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/host/detached"
)

func (c *cli) waitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a detached job, and print its result",
		Long: `Wait for a detached job, print its result and exit as phx run would have.
It works through any member, also after the job's end. Ctrl-C ends only the wait.`,
		Example: "  job=$(phx run lu --n 50000 --detach --on node1)\n  phx wait $job",
		Args:    oneArg("the ID of a job"),
		RunE: verb(func(ctx context.Context, args []string) error {
			stdout := c.stdout
			if c.json { // a program's own output is not known to be JSON
				stdout = c.console
			}
			r, err := c.readJob(ctx, args[0], true, stdout, nil)
			if err != nil {
				return err
			}
			if r.Outcome.JSON != nil {
				err = c.print(keptResult{r.Outcome})
			}
			if r.Outcome.Code != 0 {
				return relayedError{errors.Join(errors.New(r.Outcome.Error), err), r.Outcome.Code}
			}
			return err
		}),
	}
}

// keptResult is a result that another process has put in both forms.
type keptResult struct{ *detached.Outcome }

func (r keptResult) text() string                 { return r.Text }
func (r keptResult) MarshalJSON() ([]byte, error) { return r.JSON, nil }

// readJob writes out the log of a detached job, but for an output that is nil, and
// returns its record. With follow, that has an outcome.
func (c *cli) readJob(ctx context.Context, job string, follow bool, stdout, stderr io.Writer) (r detached.Record, err error) {
	outputs := map[bool]*logOutput{false: {w: stdout, name: "standard output"}, true: {w: stderr, name: "standard error"}}
	err = c.visit(ctx, func(g guest) error {
		// Only a few hosts have the record, so the guest must know them all.
		roll, err := g.roll()
		if err == nil {
			r, err = detached.Read(g.stop.gently, g.Node, roll, job, follow, func(e detached.Entry) error { return outputs[e.Stderr].write(e, c.console) })
		}
		switch {
		case errors.Is(err, context.Canceled):
			return fmt.Errorf("interrupted: job %[1]s is not affected, and `phx cancel %[1]s` would end it", job)
		case errors.Is(err, detached.ErrLost):
			return fmt.Errorf("%s, which drove job %s, has died or is cut off, and the job has no outcome; if it had a --checkpoint-dir, run it again with --resume", r.Member, job)
		case errors.Is(err, detached.ErrUnknown):
			return whyUnknown(g.stop.gently, job, g.access)
		}
		return err
	})
	return r, err
}

// logOutput is one of the outputs in a log.
type logOutput struct {
	w    io.Writer
	name string
	next int64 // the offset that follows what was written
}

func (o *logOutput) write(e detached.Entry, notes *console) error {
	if o.w == nil {
		return nil
	}
	if e.Offset > o.next {
		notes.printf("phx: %s of the job's %s are missing here: only its end is kept", humanize.IBytes(uint64(e.Offset-o.next)), o.name)
	}
	o.next = e.Offset + int64(len(e.Text))
	_, err := o.w.Write(e.Text)
	return err
}

func whyUnknown(ctx context.Context, job string, a access) error {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, _ := a.client().Status(ctx) // it only refines the message
	for _, j := range status.Jobs {
		if j.ID == job {
			return fmt.Errorf("job %s is running, but was not detached: its output and result go to its `phx run`, the member %s", job, j.Driver)
		}
	}
	return fmt.Errorf("no member has a record of a job %q: only jobs of `phx run --detach` have one, and `phx status` lists those that are running", job)
}
