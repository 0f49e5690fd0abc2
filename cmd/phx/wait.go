package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/node/guest"
)

func (c *cli) waitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a detached job, and print its result",
		Long: `Wait for a detached job, print its result and exit as phx run would have.
It works through any member, also after the job's end. Ctrl-C ends only the wait.`,
		Example: "  job=$(phx run lu --n 50000 --detach --on node1)\n  phx wait $job",
		Args:    oneArg("the ID of a job"),
		RunE: stoppableVerb(func(stop *stopper, args []string) error {
			stdout := c.stdout
			if c.json { // a program's own output is not known to be JSON
				stdout = c.console
			}
			r, err := c.readJob(stop, args[0], true, stdout, nil)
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
func (c *cli) readJob(stop *stopper, job string, follow bool, stdout, stderr io.Writer) (r detached.Record, err error) {
	outputs := map[bool]*logOutput{false: {w: stdout, name: "standard output"}, true: {w: stderr, name: "standard error"}}
	// Only a few hosts have the record, so the guest must know them all.
	err = c.asGuest(stop, "", func(g guest.Guest, members []discovery.Member) (err error) {
		r, err = detached.Read(stop.gently, g.Node, members, job, follow, func(e detached.Entry) error { return outputs[e.Stderr].write(e, c.console) })
		switch {
		case errors.Is(err, detached.ErrLost):
			return fmt.Errorf("%s, which drove job %s, has died or is cut off, and the job has no outcome; if it had a --checkpoint-dir, run it again with --resume", r.Member, job)
		case errors.Is(err, detached.ErrUnknown):
			return whyUnknown(stop.gently, job, g.Cluster)
		}
		return err
	})
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: job %[1]s is not affected, and `phx cancel %[1]s` would end it", job)
	}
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

func whyUnknown(ctx context.Context, job string, cluster bootstrap.Cluster) error {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	status, _ := cluster.Client().Status(ctx) // it only refines the message
	for _, j := range status.Jobs {
		if j.ID == job {
			return fmt.Errorf("job %s is running, but was not detached: its output and result go to its `phx run`, the member %s", job, j.Driver)
		}
	}
	return fmt.Errorf("no member has a record of a job %q: only jobs of `phx run --detach` have one, and `phx status` lists those that are running", job)
}
