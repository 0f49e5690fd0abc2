package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/history"
)

// followWait is how long a member holds a question for news. It also sets how soon
// one that hangs is noticed.
const followWait = 2 * time.Second

func (c *cli) eventsCommand() *cobra.Command {
	var since time.Duration
	var follow bool
	cmd := &cobra.Command{
		Use:   "events",
		Short: "Show what has happened to nodes and jobs, and why",
		Long: `Show when each node joined, left or failed, when each job started and ended, and
why. Any member knows it all, also once the nodes concerned have gone.`,
		Example: "  phx events --seed host:7470 --since 12h\n  phx events --follow --json",
		Args:    noArgs,
	}
	cmd.RunE = stoppableVerb(func(stop *stopper, _ []string) error {
		cluster, err := c.clusterToAsk(stop.gently)
		if err != nil {
			return err
		}
		var from time.Time
		if since > 0 {
			from = time.Now().Add(-since)
		}
		err = c.printEvents(stop.gently, &control.Follower{Client: cluster.Client()}, from, follow)
		if follow && stop.gently.Err() != nil {
			return nil
		}
		return cluster.Explain(err)
	})
	cmd.Flags().Var(timeout(&since), "since", "only the events of the last so long, such as 12h")
	cmd.Flags().Lookup("since").DefValue = "0" // so that the help names no default
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on printing events as they happen, until Ctrl-C")
	return cmd
}

func (c *cli) printEvents(ctx context.Context, cluster *control.Follower, from time.Time, follow bool) error {
	var reader history.Reader
	for wait := time.Duration(0); ; wait = followWait {
		page, err := cluster.History(ctx, reader.Query(wait))
		if err != nil && wait > 0 {
			// Another cluster may have the seed's address by now. With %w, Explain would then blame the token.
			return errors.New("no member answers any more: " + err.Error())
		} else if err != nil {
			return err
		}
		for _, e := range reader.Add(time.Now(), page) {
			if e.Time.Before(from) {
				continue
			}
			if err := c.print(newEventLine(e)); err != nil {
				return err
			}
		}
		if !follow {
			return nil
		}
	}
}

type eventLine struct {
	Time   time.Time    `json:"time"`
	Kind   history.Kind `json:"kind"`
	Node   string       `json:"node"`
	NodeID string       `json:"node_id"`
	Job    string       `json:"job"`
	User   string       `json:"user,omitempty"`
	Cause  string       `json:"cause"`
}

func newEventLine(e history.Dated) eventLine {
	return eventLine{e.Time.Truncate(time.Millisecond), e.Kind, e.Name, e.Node.String(), e.Job.ID, e.Job.User, e.Cause}
}

func (e eventLine) text() string {
	what := fmt.Sprintf("node %s (%.8s) %s", e.Node, e.NodeID, e.Kind)
	switch verb := strings.TrimPrefix(string(e.Kind), "job_"); {
	case e.Kind == history.JobStarted:
		what = fmt.Sprintf("job %s started by %s on %s", e.Job, e.User, e.Node)
	case e.Kind == history.JobTakenOver:
		what = fmt.Sprintf("job %s taken over by %s", e.Job, e.Node)
	case e.Job != "":
		what = fmt.Sprintf("job %s %s", e.Job, verb)
	}
	if e.Cause != "" {
		what += ": " + e.Cause
	}
	return e.Time.Format(time.DateTime) + "  " + what + "\n"
}
