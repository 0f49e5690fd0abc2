package apps

import (
	"context"
	"hash/crc32"
	"slices"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
	"github.com/phx-grid/phx/vnode/cell/collective"
)

// This app makes rounds of collectives on a grid, two at a time, with sums whose bits depend
// on their order. Stored checkpoints have its cells and messages, so it must stay as it is.
var rounds = cell.App{Name: "rounds", Plan: func([]byte) (cell.Plan, error) {
	plan := cell.Plan{Rows: 3, Cols: 4, New: func(vnode.ID) cell.Cell { return cell.Auto(&adder{}) }}
	return collective.Using(plan, sumForAll, sumForRoot), nil
}}

const adders, roundCount = 12, 6

var (
	allAdders             = vnode.Range(0, adders)
	sumForAll, sumForRoot = collective.SumOf[float64](tagAllReduce), collective.SumOf[float64](tagReduce)
)

// adder has a running checksum of the results, by tag.
type adder struct {
	checksums      [tagStart]uint32
	begun, results int
}

func (a *adder) Handle(ctx cell.Context, msg cell.Message) error {
	if handled.Add(1); msg.Tag == tagStart {
		a.begin(ctx, msg.To)
		a.begin(ctx, msg.To)
		return nil
	}
	if msg.Tag == tagAllReduce && a.begun < roundCount {
		a.begin(ctx, msg.To)
	}
	a.checksums[msg.Tag] = crc32.Update(a.checksums[msg.Tag]+1, crc32.IEEETable, msg.Data)
	perRound := 3
	if msg.To == root {
		perRound = 5
	}
	if a.results++; a.results == perRound*roundCount {
		ctx.Send(cell.Driver, 0, cell.Pack(a.checksums[:]...))
	}
	return nil
}

func (a *adder) begin(ctx cell.Context, id vnode.ID) {
	a.begun++
	term := float64(1-2*int(id%2)) / float64(a.begun+int(id*id*id))
	if id == root {
		collective.Broadcast(ctx, allAdders, tagBroadcast, cell.Pack(term))
	}
	sumForAll.AllReduce(ctx, allAdders, slices.Repeat([]float64{term}, []int{1, 130, 2}[a.begun%3])...)
	sumForRoot.Reduce(ctx, allAdders, root, term)
	collective.Barrier(ctx, allAdders, tagBarrier)
	collective.Gather(ctx, allAdders, root, tagGather, cell.Pack(term))
}

func runRounds(ctx context.Context, c cell.Cluster, opts cell.Options) (string, cell.Report, error) {
	return runGroup(ctx, c, opts, rounds, allAdders)
}
