package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/phx-grid/phx/internal/host"
	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// homePatience is how long a delivery to the host of --on may stand still, as on a disk
	// that hangs or a pipe that nobody reads. The job then ends, and `phx wait` delivers it.
	homePatience = time.Minute
	// slowDisk, in bytes a second, gives the further time to compare the files and to flush them.
	slowDisk = 10e6
)

// deliverAtHome has the host of --on write the files of a job's outcome, if it is still there.
func (s *Server) deliverAtHome(r record.Record, outcome *record.Outcome) record.Delivery {
	if r.Outcome = outcome; r.Spec.Home == nil || len(outcome.Files()) == 0 && r.LeftFolder.IsZero() || !s.isMember(*r.Spec.Home) {
		return record.Undelivered
	}
	if err := s.awaitDelivery(r); err != nil {
		outcome.HomeError = err.Error()
		return record.Undelivered
	}
	return record.AtHome
}

func (s *Server) awaitDelivery(r record.Record) error {
	patience := homePatience
	for _, b := range r.Outcome.Files() {
		patience += time.Duration(b.Size/slowDisk) * time.Second
	}
	ctx, cancel := context.WithCancelCause(s.work.Life)
	defer cancel(nil)
	stalled := time.AfterFunc(patience, func() { cancel(fmt.Errorf("its writing has stood still for %v", patience)) })
	defer stalled.Stop()
	home, err := deliverService.Open(ctx, s.node.Net().RPC(), *r.Spec.Home, r)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	defer home.Close()
	defer context.AfterFunc(ctx, home.Close)()
	for {
		switch reply, err := home.Receive(); {
		case err != nil:
			return cmp.Or(context.Cause(ctx), err)
		case reply.Error != "":
			return errors.New(reply.Error)
		case reply.Done:
			return nil
		}
		stalled.Reset(patience)
	}
}

// serveDeliver runs on the host of --on.
func (s *Server) serveDeliver(ctx context.Context, r record.Record, leader rpc.Member[deliverReply, rpc.None]) {
	toldAt := time.Now()
	advanced := func() {
		if time.Since(toldAt) >= time.Second {
			toldAt = time.Now()
			leader.Send(deliverReply{})
		}
	}
	err := host.ErrNoExec
	if !s.cfg.NoExec && r.Outcome != nil {
		_, err = delivery{Record: r, rpc: s.node.Net().RPC(), from: leader.Conn.Peer(), atHome: true, advanced: advanced}.write(ctx)
	}
	reply := deliverReply{Done: true}
	if err != nil {
		reply.Error = err.Error()
	}
	leader.Send(reply)
}
