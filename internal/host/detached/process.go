package detached

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode/cell"
)

// setupEnv carries a Setup from a host to its job's process.
const setupEnv = "PHX_DETACHED"

// progressEvery is how often a process tells its host how far it has come.
const progressEvery = time.Second

// ErrHostLost ends a process whose host has fallen silent, since another may take the job over.
var ErrHostLost = errors.New("the job's host does not answer")

// Setup is what a host tells the `phx run` of a job. That process has the command line
// as the user typed it, and the setup replaces what was meant for the user's machine.
type Setup struct {
	// Attempt tells this process from the job's others.
	Job, App, Attempt string
	// Again is set unless it is the first, and Begun if an earlier one has had its nodes.
	Again, Begun bool
	Paused       bool

	// These are for the process's node.
	Host               peer.ID
	Name, Seed, Listen string
	Links              []string
	LeaveTimeout       time.Duration

	// These are paths, in place of those that the flags name.
	Builds, Inputs []string
	Output         string
	// CheckpointDir and Resume replace the flags too, unless CheckpointDir is empty.
	CheckpointDir string
	Resume        bool
	// Copies is how many other hosts keep the job, at most.
	Copies int
	// ReportFile is where WriteReport writes.
	ReportFile string
}

// Report is how a process has ended.
type Report struct {
	Outcome record.Outcome
	// Retry is set if the cause is not the job's own, such as a signal. OtherInput is set if
	// the job cannot go on from its checkpoint, but may from its beginning.
	Retry, OtherInput bool
}

// DriverName returns the name of the node that drives a detached job on a host.
func DriverName(host string) string { return fmt.Sprintf("%.50s.run", host) }

// TakeSetup returns nil unless this process runs a detached job. The processes
// that it starts get no setup.
func TakeSetup() (*Setup, error) {
	text := os.Getenv(setupEnv)
	if text == "" {
		return nil, nil
	}
	var s Setup
	if err := json.Unmarshal([]byte(text), &s); err != nil || s.Job == "" {
		return nil, fmt.Errorf("$%s is for phx's own use: unset it", setupEnv)
	}
	return &s, os.Unsetenv(setupEnv)
}

// Follow ends the node's jobs when the host closes standard input, or fails, and tells the host
// of a pause. It returns the function that passes their progress on, which takes one call at a time.
func (s *Setup) Follow(n *node.Node) (onProgress func(cell.Progress)) {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // an error is an end too
		n.Control().EndJobs(cell.ErrCanceled)
	}()
	n.Membership().Subscribe(func(m discovery.Member) {
		if m.ID == s.Host && m.State == discovery.Failed {
			go n.Control().EndJobs(ErrHostLost)
		}
	})
	n.Control().KeepPause(s.Paused, func(ctx context.Context, paused bool) error {
		_, err := pauseMethod.Call(ctx, n.Net().RPC(), s.Host, pause{s.Job, s.Attempt, paused})
		return err
	})
	var (
		run    string
		before = -1.0 // the runs on cells that are done
		sentAt time.Time
	)
	return func(p cell.Progress) {
		if p.Job != "" && p.Job != run {
			run, before = p.Job, before+1
		}
		if p.Job == "" || p.Waiting != "" || time.Since(sentAt) < progressEvery {
			return
		}
		fraction := math.SmallestNonzeroFloat64 // it has begun, even if it does not know its total
		if p.Total > 0 && p.Done/p.Total > 0 {
			fraction = min(p.Done/p.Total, 1)
		}
		sentAt = time.Now()
		progressNotice.Send(n.Net().RPC(), s.Host, progress{s.Job, s.Attempt, before + fraction})
	}
}

// AwaitCopy returns once a file of the checkpoint folder would outlast this host.
func (s *Setup) AwaitCopy(ctx context.Context, n *node.Node, name string) error {
	if _, err := copiedMethod.Call(ctx, n.Net().RPC(), s.Host, copyRequest{s.Job, s.Attempt, name}); err != nil {
		return cmp.Or(context.Cause(ctx), ErrHostLost)
	}
	return nil
}

// WriteReport leaves the report for the host.
func (s *Setup) WriteReport(r Report) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return os.WriteFile(s.ReportFile, data, 0o600)
}
