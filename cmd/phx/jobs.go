package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/admin/history"
)

func (c *cli) jobsCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "List the jobs: who runs them, and how they ended",
		Long: `List the jobs that are queued, running or paused. With --all, also list those that
have ended, with how and why. Any member knows them, also once their nodes have gone.`,
		Example: "  phx jobs --seed host:7470\n  phx jobs --all --json",
		Args:    noArgs,
		RunE: c.ask(answerTimeout, func(ctx context.Context, client control.Client, _ []string) (result, error) {
			jobs, err := client.Jobs(ctx)
			if !all {
				jobs = slices.DeleteFunc(jobs, func(j control.ListedJob) bool { return j.Ended != nil })
			}
			return jobsResult{append([]control.ListedJob{}, jobs...), all}, err
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, "also list the jobs that have ended")
	return cmd
}

type jobsResult struct {
	Jobs []control.ListedJob `json:"jobs"`
	all  bool
}

func (r jobsResult) text() string {
	switch {
	case len(r.Jobs) == 0 && r.all:
		return "No job has run in this cluster.\n"
	case len(r.Jobs) == 0:
		return "No job is running. --all lists those that have ended.\n"
	}
	rows := []string{"JOB\tAPP\tUSER\tPRIORITY\tSTATE\tSTARTED\tTIME\tNOTE"}
	for _, j := range r.Jobs {
		started, took, note := "-", "-", j.Error
		if j.Started != nil {
			span := cmp.Or(j.Ended, new(time.Now())).Sub(*j.Started)
			started, took = j.Started.Format(time.DateTime), max(0, span).Round(time.Second).String()
		}
		switch {
		case j.Waiting != "":
			note = history.OneLine(waitingNote(j.Waiting))
		case j.Tasks != nil:
			note = "tasks: " + j.Tasks.String()
		case j.Ended == nil && j.Progress > 0:
			note = fmt.Sprintf("%d%% done", percent(j.Progress, 1))
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%s\t%s\t%s\t%s",
			j.ID, j.App, cmp.Or(j.User, "-"), j.Priority, j.State, started, took, cmp.Or(note, "-")))
	}
	return table(rows)
}
