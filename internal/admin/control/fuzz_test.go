package control

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// FuzzRequest makes every request of a server, with its input as the argument. The
// network is in memory, as a request can name addresses.
func FuzzRequest(f *testing.F) {
	f.Add(rpc.Marshal("a"))
	f.Add(rpc.Marshal(history.Query{Wait: time.Hour}))
	f.Add(rpc.Marshal(endpoint{peer.ID{1}, []string{"127.0.0.1:1"}}))
	f.Add(rpc.Marshal(inspect.Query{Job: "a", Grids: true}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if cbor.Wellformed(data) != nil {
			return
		}
		clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
			ctx, leaving := context.WithCancel(t.Context())
			defer leaving()
			var s *Server
			c.Setup = func(n *clustertest.Node) {
				s = serve(n.Net, n.Members, &fakeJobs{}, leaving)
			}
			e := c.Start("a", nil).Net.RPC()
			defer s.Close()
			s.history.Joined()
			defer s.history.Close()
			for _, name := range []string{
				askStatus.Name, askRoutes.Name, askInspect.Name, askPing.Name, askCancel.Name, askDialBack.Name, askJobs.Name, askHistory.Name,
				cancelJob.Name, bench.Name, dialBack.Name, snapshot.Name, halt.Name, leave.Name, askLeave.Name, askStop.Name,
			} {
				_, err := rpc.Method[cbor.RawMessage, cbor.RawMessage]{Name: name}.CallFromOutside(data, func(request []byte) ([]byte, error) {
					return e.Answer(ctx, peer.ID{1}, request), nil
				})
				if err != nil && strings.Contains(err.Error(), "does not know the request") {
					t.Error(err)
				}
			}
		})
	})
}

func FuzzSnapshot(f *testing.F) {
	for _, stacks := range []string{"few", strings.Repeat("many", packAbove)} {
		packed := pack(&inspect.Snapshot{Stacks: stacks})
		f.Add(packed.Data, packed.Compressed)
	}
	f.Fuzz(func(t *testing.T, data []byte, compressed bool) {
		if first := (packedSnapshot{data, compressed}).unpack(); first != nil {
			if again := pack(first).unpack(); again == nil || again.Stacks != first.Stacks {
				t.Errorf("%+v comes back as %+v", first, again)
			}
		}
	})
}
