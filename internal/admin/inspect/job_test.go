package inspect_test

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/vnode/cell"
)

func TestAJobsGridAndEventsFollowItsNodes(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, net *clustertest.Cluster) {
		r := newRig(t, net, 2048, toy{})
		a := r.join("a")
		r.run(cell.Options{CheckpointEvery: time.Second}, func(ctx context.Context, job cell.Job) { _ = job.Send(ctx, 0, 0, nil) })

		var story []string
		// after waits for the events, and for a grid that agrees with the nodes themselves.
		after := func(events ...string) {
			t.Helper()
			story = append(story, events...)
			r.until(fmt.Sprint(story), inspect.Query{Grids: true}, func(c inspect.Cluster) bool {
				if len(c.Jobs) != 1 {
					return false
				}
				var told []string
				for _, e := range c.Jobs[0].Events {
					if e.Kind != inspect.Checkpointed || !slices.Contains(told, "checkpoint") {
						told = append(told, strings.TrimSpace(string(e.Kind)+" "+e.Node))
					}
				}
				return slices.Equal(told, story) && gridAgrees(r, c)
			})
		}
		after("join a", "checkpoint")
		b := r.join("b")
		after("join b")
		r.check(a.Leave(r.over))
		after("leave a")
		r.join("c")
		after("join c")
		b.Close()
		after("crash b", "recovery")
	})
}

func gridAgrees(r *rig, c inspect.Cluster) bool {
	job := c.Jobs[0]
	counts := make([]int, len(job.Nodes)+1)
	for _, h := range unpack(r.T, job.Grid) {
		counts[h]++
	}
	for i, n := range job.Nodes {
		held := 0
		if s := c.Node(n.ID).Snapshot; s != nil && len(s.Workers) > 0 {
			held = s.Workers[0].Cells
		}
		if counts[i+1] != held {
			return false
		}
	}
	return counts[0] == 0
}

func TestAMillionCellsPackSmall(t *testing.T) {
	holders := make([]uint16, cell.MaxCells)
	for i := range holders {
		holders[i] = uint16(1 + i%1024%20*10 + i/1024/103) // scattered columns, on 200 nodes
	}
	g := inspect.NewGrid(1024, 1024, holders)
	if !slices.Equal(unpack(t, g), holders) || len(g.Packed) > 64<<10 {
		t.Errorf("the grid takes %d bytes, or does not come back the same", len(g.Packed))
	}
}

// unpack reads a grid as the page does.
func unpack(t *testing.T, g *inspect.Grid) []uint16 {
	holders := make([]uint16, g.Rows*g.Cols)
	r, err := zlib.NewReader(bytes.NewReader(g.Packed))
	if err == nil {
		err = binary.Read(r, binary.LittleEndian, holders)
	}
	if err != nil {
		t.Fatal(err)
	}
	return holders
}

func TestATallyOfManyTagsLosesNoMessage(t *testing.T) {
	var tally inspect.Tally
	for i := range 2000 {
		tally.Add(inspect.Mail{Tag: i % 1000, Count: 1, Bytes: 3})
	}
	mail := tally.Mail()
	if first := mail[0]; len(mail) != 17 || first.Tag != inspect.OtherTags || first.Count != 2000-2*16 || mail[1].Bytes != 6 {
		t.Errorf("the tally is %v", mail)
	}
}
