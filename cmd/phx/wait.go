package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/host/detached"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/sweepjob"
	"github.com/phx-grid/phx/internal/node/bootstrap"
	"github.com/phx-grid/phx/internal/node/guest"
)

func (c *cli) waitCommand() *cobra.Command {
	var out string
	cmd := &cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a detached job, write its output and print its result",
		Long: `Wait for a detached job, write the file of its --out, print its result and exit as phx run
would have. It works through any member, also after the job's end. Ctrl-C ends only the wait.`,
		Example: "  job=$(phx run lu --matrix A.npy --out x.npy --detach)\n  phx wait $job",
		Args:    oneArg("the ID of a job"),
		RunE:    stoppableVerb(func(stop *stopper, args []string) error { return c.wait(stop, args[0], out) }),
	}
	cmd.Flags().StringVar(&out, "out", "", "write the job's output to this `file`, in the format that its own --out has chosen; or a sweep's files into this folder")
	return cmd
}

func (c *cli) wait(stop *stopper, job, outName string) error {
	var elsewhere *datafile.Output
	if isSweep := strings.HasPrefix(job, sweepjob.App+"-"); outName != "" && !isSweep {
		out, err := c.prepareOutput(outName)
		if elsewhere = &out; err != nil {
			return err
		}
	}
	stdout := c.stdout
	if c.json { // a program's own output is not known to be JSON
		stdout = c.console
	}
	return c.withJob(stop, job, func(client *detached.Client) error {
		r, err := client.Read(stop.gently, job, true, c.logWriter(stdout, nil))
		if err != nil {
			return err
		}
		outcome := r.Outcome
		if r.Spec.Sweep != nil {
			return sweepError(c.collectSweep(stop.gently, client, r, outName))
		}
		if outName != "" && r.Spec.Output == nil {
			return fmt.Errorf("job %s was started without --out, so it has no file to write", job)
		} else if outcome.HomeError != "" && r.Delivery == record.Undelivered {
			c.console.printf("phx: the member of --on has not written the output: %s", outcome.HomeError)
		}
		note, err := client.Collect(stop.gently, r, elsewhere)
		if err == nil && note != "" {
			c.console.printf("%s", note)
		}
		if err == nil && outcome.JSON != nil {
			err = c.print(keptResult{outcome})
		}
		if outcome.Code != 0 {
			return relayedError{errors.Join(errors.New(outcome.Error), err), outcome.Code}
		}
		return err
	})
}

// keptResult is a result that another process has put in both forms.
type keptResult struct{ *record.Outcome }

func (r keptResult) text() string                 { return r.Text }
func (r keptResult) MarshalJSON() ([]byte, error) { return r.JSON, nil }

// withJob calls follow with a client of a detached job, and words the errors of finding it.
func (c *cli) withJob(stop *stopper, job string, follow func(*detached.Client) error) error {
	// Only a few hosts have the record, so the guest must know them all.
	err := c.asGuest(stop, "", func(g guest.Guest, members []discovery.Member) error {
		defer func() { g.Cluster.Remember(g.Members()) }() // the wait may have outlasted the hosts that it began with
		err := follow(&detached.Client{Node: g.Node, Others: members})
		if errors.Is(err, detached.ErrUnknown) {
			return whyUnknown(stop.gently, job, g.Cluster)
		}
		return err
	})
	if errors.Is(err, context.Canceled) {
		err = fmt.Errorf("interrupted: job %[1]s is not affected, and `phx cancel %[1]s` would end it", job)
	}
	return err
}

// logWriter returns the function that writes out a job's log, but for an output that is nil.
func (c *cli) logWriter(stdout, stderr io.Writer) func(record.Entry) error {
	outputs := map[bool]*logOutput{false: {w: stdout, name: "standard output"}, true: {w: stderr, name: "standard error"}}
	return func(e record.Entry) error { return outputs[e.Stderr].write(e, c.console) }
}

// logOutput is one of the outputs in a log.
type logOutput struct {
	w    io.Writer
	name string
	next int64 // the offset that follows what was written
}

func (o *logOutput) write(e record.Entry, notes *console) error {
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
	jobs, _ := cluster.Client().Jobs(ctx) // it only refines the message
	for _, j := range jobs {
		switch {
		case j.ID != job:
		case j.Detached && j.Ended != nil && j.Error != history.LostCause:
			return fmt.Errorf("job %s has %s, and no member has its record any more", job, strings.Replace(j.State, "canceled", "been canceled", 1))
		case j.Detached:
			return fmt.Errorf("job %s: %w", job, detached.ErrLost)
		case j.Ended == nil:
			return fmt.Errorf("job %s is running, but was not detached: its output and result go to its `phx run`, the member %s", job, j.Driver)
		}
	}
	return fmt.Errorf("no member has a record of a job %q: only jobs of `phx run --detach` have one, and `phx jobs --all` lists all", job)
}
