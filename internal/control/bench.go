package control

import (
	"context"
	"errors"
	"fmt"
)

// maxBenches bounds the measurements that a member serves at once.
const maxBenches = 4

// Bench has the member with this name or ID serve the measurements of package gauge,
// in a space that the caller has opened.
func (c Client) Bench(ctx context.Context, name, space string) error {
	_, err := c.ask(ctx, request{Verb: verbBench, Target: name, Space: space})
	return err
}

// HandleBench sets what serves [Client.Bench], before the overlay starts. It must
// return once the node is closed.
func (s *Server) HandleBench(serve func(space string)) { s.serveBench = serve }

func (s *Server) bench(ctx context.Context, req request) error {
	target, err := Find(s.members.Members(), req.Target)
	if err == nil {
		_, err = s.call(ctx, target.ID, req)
	}
	return err
}

func (s *Server) startBench(space string) error {
	if s.serveBench == nil {
		return errors.New("this node serves no measurements")
	}
	if !s.benches.TryGo(func() error { s.serveBench(space); return nil }) {
		return fmt.Errorf("%s is in %d measurements already: try again", s.members.Self().Name, maxBenches)
	}
	return nil
}
