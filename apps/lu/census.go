package lu

// This file finds out which kernels have done the job's arithmetic.
//
// That depends on who ran what, so a recovery might not repeat it, as it must
// repeat output. It is therefore one message, and the last: the job ends with it.

import (
	"context"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

func (d driver) census(ctx context.Context) (kernel.Kinds, error) {
	var none kernel.Kinds
	if err := d.job.Multicast(ctx, d.columns(0, 1), kindCensus.tag(0), []byte{byte(none)}); err != nil {
		return none, err
	}
	msg, err := d.job.Recv(ctx)
	if err != nil {
		return none, err
	}
	if msg.Tag != kindCensus.tag(0) || len(msg.Data) != 1 {
		return none, unexpected(msg)
	}
	return kernel.Kinds(msg.Data[0]), nil
}

// count passes the census along the class. The classes meet in the first one's
// last cell.
func (s *stack) count(ctx cell.Context, kernels kernel.Kinds) {
	s.used |= kernels
	next := cell.Driver
	switch {
	case s.col+1 < s.cols():
		next = s.id(s.class, s.col+1)
	case s.class > 0:
		next = s.id(0, s.col)
	default:
		if s.acks++; s.acks < s.classes {
			return
		}
	}
	ctx.Send(next, kindCensus.tag(0), []byte{byte(s.used)})
}
