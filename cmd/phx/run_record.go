package main

import (
	"context"
	"errors"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/files/datafile"
	"github.com/phx-grid/phx/internal/node"
)

// recorded runs a job that n drives, and puts its start and its end into the cluster's history.
// A detached job is left to its host, since it may outlast this process.
func (c *cli) recorded(interrupted context.Context, n *node.Node, job history.Job, run func() error) error {
	if c.detached.Job != "" {
		return run()
	}
	job.User = history.User()
	n.History().Record(job.Started())
	err := run()
	switch {
	case err != nil && interrupted.Err() != nil:
		n.History().Record(job.Canceled("its command was interrupted"))
	case errors.Is(err, datafile.ErrReaderLeft):
		n.History().Record(job.Canceled("its output was no longer read"))
	default:
		n.History().Record(job.Ended(err))
	}
	return err
}

// failedCheck marks the error of a job whose result is wrong.
func failedCheck(err error) error { return history.CheckError{Err: err} }
