package control

import (
	"context"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// maxBenches bounds the measurements that a member serves at once.
const maxBenches = 4

// HandleBench sets the function that serves [Server.Bench], which must return once the
// node is closed. Call it before the overlay starts.
func (s *Server) HandleBench(serve func(space string)) { s.serveBench = serve }

// Bench has a member serve the measurements of package benchmark, in a space that this
// node has opened.
func (s *Server) Bench(ctx context.Context, member peer.ID, space string) error {
	_, err := call(ctx, s, bench, member, space)
	return err
}

func (s *Server) startBench(_ context.Context, _ peer.ID, space string) (_ rpc.None, err error) {
	if s.serveBench == nil {
		err = errors.New("this node serves no measurements")
	} else if !s.benches.TryGo(func() error { s.serveBench(space); return nil }) {
		err = fmt.Errorf("%s is in %d measurements already: try again", s.members.Self().Name, maxBenches)
	}
	return rpc.None{}, err
}
