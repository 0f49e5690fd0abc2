package inspect_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// The calls that these tests leave hanging fail when the test ends, so their errors
// say nothing.

func TestJobsThatHang(t *testing.T) {
	sendAnd := func(then func(context.Context, cell.Job)) func(context.Context, cell.Job) {
		return func(ctx context.Context, job cell.Job) {
			_ = job.Send(ctx, 1, 7, []byte("abc"))
			then(ctx, job)
		}
	}
	recv := func(ctx context.Context, job cell.Job) { _, _ = job.Recv(ctx) }
	megabyte := make([]byte, 1<<20)
	for name, c := range map[string]struct {
		handle   func(over context.Context, ctx cell.Context, msg cell.Message)
		priority func(cell.Message) int
		minNodes int
		drive    func(context.Context, cell.Job)
		cause    []string
		also     func(inspect.View) bool
	}{
		"too few nodes": {minNodes: 3, drive: recv, cause: []string{"The job is waiting for", "(1 of 3)"}},
		"a handler": {
			handle: func(over context.Context, _ cell.Context, _ cell.Message) { <-over.Done() },
			drive: sendAnd(func(ctx context.Context, job cell.Job) {
				_ = job.Send(ctx, 1, 8, []byte("de"))
				_ = job.Quiet(ctx)
			}),
			cause: []string{"On a, the handler of cell 1 (tag 7, from the driver) has been running for"},
			also: func(v inspect.View) bool {
				return len(v.Job.Calls) == 1 && v.Job.Calls[0].Op == "Quiet" &&
					slices.Equal(v.Nodes[0].Workers[0].Unread, []inspect.Mail{{Tag: 8, Count: 1, Bytes: 2, From: uint64(cell.Driver), To: 1}})
			},
		},
		"later": {
			priority: func(cell.Message) int { return cell.Later },
			drive:    sendAnd(recv),
			cause:    []string{"put off all their messages as Later: 1 message with tag 7 (3 B, from the driver to 1)", "blocked in Recv"},
		},
		"no answer":        {drive: sendAnd(recv), cause: []string{"no message waits for a cell. Drive is blocked in Recv."}},
		"drive's own code": {drive: func(context.Context, cell.Job) {}, cause: []string{"Drive is in its own code: `--stacks driver`"}},
		"unread output": {
			handle: func(_ context.Context, ctx cell.Context, _ cell.Message) { ctx.Send(cell.Driver, 5, megabyte) },
			drive: func(ctx context.Context, job cell.Job) {
				for job.Send(ctx, 1, 7, megabyte[:8<<10]) == nil {
				}
			},
			cause: []string{"The handlers on a pause, because the driver does not read", "blocked in Send (tag 7, to 1)"},
			also:  func(v inspect.View) bool { return v.Job.UnreadBytes >= 8<<20 && v.Job.Unread[0].Tag == 5 },
		},
		"no hang": {
			handle: func(_ context.Context, ctx cell.Context, msg cell.Message) {
				time.Sleep(100 * time.Millisecond) // its work
				ctx.Send(1-msg.To, 0, nil)
			},
			drive: sendAnd(recv),
			cause: []string{"The job is at work"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
				proto := toy{priority: c.priority}
				if c.handle != nil {
					proto.handle = func(ctx cell.Context, msg cell.Message) { c.handle(t.Context(), ctx, msg) }
				}
				r := newRig(t, net, 2, proto)
				r.join("a")
				r.run(cell.Options{MinNodes: c.minNodes}, c.drive)
				r.until("the job to age", inspect.Query{}, func(c inspect.Cluster) bool { return len(c.Jobs) == 1 && c.Jobs[0].AgeSeconds > 3 })
				if v := r.blames(jobID, c.cause...); c.also != nil && !c.also(v) {
					t.Errorf("the job is %+v, and its nodes are %+v", *v.Job, v.Nodes)
				}
			})
		})
	}
}

func TestAPriorityThatHangs(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
		r := newRig(t, net, 2, toy{priority: func(cell.Message) int {
			<-t.Context().Done()
			return 0
		}})
		r.join("a")
		r.run(cell.Options{}, func(ctx context.Context, job cell.Job) { _ = job.Send(ctx, 1, 0, nil) })
		r.blames(jobID, "On a, the Priority of cell 1 has been running for")
		r.until("a to show its stacks", inspect.Query{Job: jobID, Stacks: "a"}, func(c inspect.Cluster) bool {
			return strings.Contains(c.Nodes[0].Snapshot.Stacks, "toy.Priority")
		})
	})
}

// The next test hangs with a lock held, which simulated time would wait for.

// deadDisk has zeros, and gives them when its context ends.
type deadDisk struct{ over context.Context }

func (d deadDisk) ReadAt(b []byte, _ int64) (int, error) {
	<-d.over.Done()
	clear(b)
	return len(b), nil
}

func TestADriverWhoseDiskHangs(t *testing.T) {
	t.Parallel()
	r := newRig(t, clustertest.New(t), 2, toy{})
	a := r.join("a")
	r.run(cell.Options{CheckpointEvery: cell.Never}, func(ctx context.Context, job cell.Job) {
		_ = job.SendFrom(ctx, 0, 0, make([]byte, 32<<10), deadDisk{r.over}, 0)
	})
	r.until("the input to be handled", inspect.Query{}, func(c inspect.Cluster) bool {
		return len(c.Jobs) == 1 && len(c.Jobs[0].Nodes) == 1 && c.Jobs[0].Nodes[0].Tasks == 1
	})
	r.join("b")
	a.Close() // so that the driver reads its input again
	stuck := r.blames(jobID, "The driver on driver is stuck").Job
	if stuck.Unit != "step" {
		t.Errorf("the job is %+v, without its earlier figures", *stuck)
	}
	if later := r.blames(jobID, "is stuck").Job; later.StillSeconds <= stuck.StillSeconds {
		t.Errorf("the job has stood still for %v s, and later for %v s", stuck.StillSeconds, later.StillSeconds)
	}

	// A status waits for the driver, and the node's messages must not wait with it.
	status, err := r.client().Status(r.over)
	if r.check(err); len(status.Jobs) != 1 || status.Jobs[0].Waiting != "an answer from its driver" {
		t.Errorf("the status has the jobs %+v", status.Jobs)
	}
	_, err = r.client().Ping(r.over, "b")
	r.check(err)
}

func TestTheCellsMissingFromACollectiveAreNamed(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
		all := vnode.Range(0, 8)
		r := newRig(t, net, 8, toy{handle: func(ctx cell.Context, _ cell.Message) { collective.Barrier(ctx, all, 5) }})
		plain := r.app.Plan
		r.app.Plan = func(params []byte) (cell.Plan, error) {
			plan, err := plain(params)
			return collective.Using(plan), err
		}
		r.join("a")
		r.join("b")
		r.run(cell.Options{MinNodes: 2}, func(ctx context.Context, job cell.Job) {
			_ = job.Multicast(ctx, all.Subtract(vnode.Of(3, 7)), 0, nil)
			_, _ = job.Recv(ctx)
		})
		r.blames(jobID, "A collective waits for cell 3 and cell 7, which did not call it", "cell 2 in Barrier with tag 5")

		// A node that lists only some of its waiting cells leaves it open who is missing.
		c := r.until("a look", inspect.Query{Job: jobID}, func(inspect.Cluster) bool { return true })
		for _, n := range c.Nodes {
			for i := range n.Snapshot.Workers {
				n.Snapshot.Workers[i].Waits = slices.Repeat([]inspect.Wait{{For: []uint64{2000}}}, inspect.MaxWaits)
			}
		}
		if causes := inspect.Explain(c, jobID); strings.Contains(causes[0], "did not call it") {
			t.Errorf("got %q", causes)
		}
	})
}
