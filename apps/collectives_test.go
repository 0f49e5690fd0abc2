package apps

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"sync/atomic"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// This app has every kind of collective under way at once. Stored checkpoints have
// its cells and messages, so it must stay as it is.
var collectives = cell.App{Name: "collectives", Plan: func([]byte) (cell.Plan, error) {
	plan := cell.Plan{Rows: 1, Cols: callers, New: func(vnode.ID) cell.Cell { return &caller{} }}
	return collective.With(plan, collective.Ops{tagReduce: collective.Sum[int64], tagAllReduce: collective.Max[int64]}), nil //nolint:staticcheck // as released apps do
}}

const (
	callers = 6
	root    = 3
)

const (
	tagBroadcast = iota
	tagBarrier
	tagAllReduce
	tagAllToAll
	tagReduce // this result and the next are the root's alone
	tagGather
	tagStart
)

var group = vnode.Range(0, callers)

// caller has a checksum of each result, by tag. It is 0 until that has come.
type caller [tagStart]uint32

func (c *caller) Handle(ctx cell.Context, msg cell.Message) error {
	if handled.Add(1); msg.Tag == tagStart {
		call(ctx, msg.To)
		return nil
	}
	c[msg.Tag] = crc32.ChecksumIEEE(msg.Data) | 1
	results := c[:tagReduce]
	if msg.To == root {
		results = c[:]
	}
	if !slices.Contains(results, 0) {
		ctx.Send(cell.Driver, 0, cell.Pack(results...))
	}
	return nil
}

func call(ctx cell.Context, id vnode.ID) {
	parts := make([][]byte, callers)
	for to := range parts {
		parts[to] = []byte{byte(id), byte(to)}
	}
	parts[root] = bytes.Repeat(parts[root], 600) // a large part goes its own way
	if id == root {
		collective.Broadcast(ctx, group, tagBroadcast, []byte("to all"))
	}
	collective.Barrier(ctx, group, tagBarrier)
	collective.AllReduce(ctx, group, tagAllReduce, cell.Pack(int64(id*5%callers)))
	collective.AllToAll(ctx, group, tagAllToAll, parts)
	collective.Reduce(ctx, group, root, tagReduce, cell.Pack(int64(id*id)))
	collective.Gather(ctx, group, root, tagGather, cell.Pack(id))
}

func (c *caller) AppendBinary(b []byte) ([]byte, error) { return append(b, cell.Pack(c[:]...)...), nil }

func (c *caller) UnmarshalBinary(b []byte) error {
	*c = caller(cell.Unpack[uint32](b))
	return nil
}

func runCollectives(ctx context.Context, c cell.Cluster, opts cell.Options) (string, cell.Report, error) {
	return runGroup(ctx, c, opts, collectives, group)
}

// handled counts the handlers of the apps that make collective calls.
var handled atomic.Int64

// runGroup starts the cells, and waits for a message from each. Its report counts only the
// app's own handlers as tasks, since the number of packets depends on the job's format.
func runGroup(ctx context.Context, c cell.Cluster, opts cell.Options, app cell.App, group vnode.Set) (string, cell.Report, error) {
	results := make([][]byte, group.Len())
	handled.Store(0)
	report, err := c.Run(ctx, cell.Spec{App: app, Options: opts, Drive: func(ctx context.Context, job cell.Job) error {
		if err := job.Multicast(ctx, group, tagStart, nil); err != nil {
			return err
		}
		for range results {
			msg, err := job.Recv(ctx)
			if err != nil {
				return err
			}
			results[msg.From] = msg.Data
		}
		return nil
	}})
	report.Nodes = []cell.NodeReport{{Tasks: handled.Load()}}
	return fmt.Sprintf("%x", results), report, err
}
