package node_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// gate is a cell whose handler tells of its start, and then waits to be let through.
type gate struct {
	entered chan<- struct{}
	open    <-chan struct{}
}

func (g gate) Handle(cell.Context, cell.Message) error {
	g.entered <- struct{}{}
	<-g.open
	return nil
}

func (gate) AppendBinary(b []byte) ([]byte, error) { return b, nil }
func (gate) UnmarshalBinary([]byte) error          { return nil }

// logLines hands a test the lines of a log.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

// Time is simulated, because the leave's note is due only 0.6 s before it gives up.
func TestALeaveSaysWhatItWaitsForAndFallsBackOnRecovery(t *testing.T) {
	clustertest.Run(t, testAStuckLeave)
}

func testAStuckLeave(t *testing.T, c *clustertest.Cluster) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	startOn := func(host string, cfg node.Config) *node.Node {
		cfg.Name, cfg.Token, cfg.Network = host, clustertest.Token, c.Host(host)
		n, err := node.Start(ctx, cfg)
		check(t, err)
		t.Cleanup(func() { check(t, n.Close()) })
		return n
	}
	entered, open, log := make(chan struct{}, 2), make(chan struct{}), make(logLines, 1)
	apps := []cell.App{{Name: "gate", Plan: func([]byte) (cell.Plan, error) {
		return cell.Plan{Rows: 1, Cols: 1, New: func(vnode.ID) cell.Cell { return gate{entered, open} }}, nil
	}}}
	driver := startOn("driver", node.Config{Workers: node.NoWorkers})
	seeds := []string{driver.Addr()}
	leaver := startOn("leaver", node.Config{
		Seeds: seeds, Apps: apps, LeaveTimeout: 4 * time.Second,
		Logger: slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})

	var report cell.Report
	ran, left := make(chan error, 1), make(chan error, 1)
	go func() {
		var err error
		report, err = driver.Run(ctx, cell.Spec{App: apps[0], Drive: func(ctx context.Context, job cell.Job) error {
			return errors.Join(job.Send(ctx, 0, 0, nil), job.Quiet(ctx))
		}})
		ran <- err
	}()
	<-entered
	startOn("stayer", node.Config{Seeds: seeds, Apps: apps})
	go func() { left <- leaver.Leave(context.Background()) }()
	if line := <-log; !strings.Contains(line, "still leaving") || !strings.Contains(line, "job gate-") {
		t.Errorf("the leaver logged %q", line)
	}
	<-entered // again, on the node that stays
	close(open)

	err := <-left
	if !errors.Is(err, context.DeadlineExceeded) || !strings.Contains(err.Error(), "waiting for") || !strings.Contains(err.Error(), "recovers") {
		t.Errorf("the leave gave %v", err)
	}
	check(t, <-ran)
	if n := report.Nodes[0]; report.Recoveries != 1 || !n.Failed || n.Left {
		t.Errorf("the report is %+v", report)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
