package control

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/phx-grid/phx/internal/clustertest"
	"github.com/phx-grid/phx/internal/inspect"
	"github.com/phx-grid/phx/internal/peer"
)

// FuzzRequest takes its input as a client's request, which must get an answer, and
// as another member's. The network is in memory, as a request can name addresses.
func FuzzRequest(f *testing.F) {
	for _, v := range []verb{verbStatus, verbProgress, verbLeave, verbCancel, verbRoutes, verbPing, verbDialBack, verbStop, verbHalt, verbInspect} {
		req := request{Verb: v, Target: "a", Endpoint: &endpoint{peer.ID{1}, []string{"127.0.0.1:1"}}}
		f.Add(encode(req))
		f.Add(encode(envelope{Call: 1, Request: &req}))
	}
	f.Add(inquiry{Call: 1, Query: &inspect.Query{Job: "a", Grids: true}}.encode())
	f.Add(inquiry{Call: 1, Snapshot: &inspect.Snapshot{}}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			var s *Server
			c.Setup = func(n *clustertest.Node) { s = Serve(n.Net, n.Members, &fakeJobs{}, leave) }
			c.Start("a", nil)
			defer s.Close()
			if err := json.Unmarshal(s.fromClient(ctx, data), new(answer)); err != nil {
				t.Errorf("the answer is unreadable: %v", err)
			}
			s.fromMember(peer.ID{1}, data, nil)
			s.receiveInquiry(peer.ID{1}, data)
		})
	})
}

func FuzzAnswer(f *testing.F) {
	f.Add(encode(answer{Status: &Status{Members: []Member{{Name: "a", Hops: new(1)}}, Jobs: []Job{{Progress: 0.5}}}}))
	f.Add(encode(answer{Routes: &Routes{}, Path: &Path{Path: []string{"a"}}, Reach: Reach{"a": {"tcp"}}}))
	f.Add(encode(answer{Error: "no"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, again answer
		if json.Unmarshal(data, &first) != nil {
			return
		}
		// A member passes on what a driver has answered, and counts on encode not to fail.
		if err := json.Unmarshal(encode(first), &again); err != nil || string(encode(again)) != string(encode(first)) {
			t.Errorf("%s comes back as %s (%v)", encode(first), encode(again), err)
		}
	})
}
