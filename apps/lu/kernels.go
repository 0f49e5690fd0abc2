package lu

// This file finds out which kernels have done the job's arithmetic.
//
// A recovery must repeat all output, and this answer depends on which node ran what.
// So it is a single message, and the job's last.

import (
	"context"

	"github.com/phx-grid/phx/apps/lu/internal/kernel"
	"github.com/phx-grid/phx/vnode/cell"
)

func (d driver) collectKernels(ctx context.Context) (kernel.Kinds, error) {
	var none kernel.Kinds
	if err := d.job.Multicast(ctx, d.columns(0, 1), kindKernels.tag(0), []byte{byte(none)}); err != nil {
		return none, err
	}
	msg, err := d.job.Recv(ctx)
	if err != nil {
		return none, err
	}
	if msg.Tag != kindKernels.tag(0) || len(msg.Data) != 1 {
		return none, unexpected(msg)
	}
	return kernel.Kinds(msg.Data[0]), nil
}

// reportKernels passes the set along the class. The last cell of class 0 joins the
// sets of all classes.
func (s *tileCell) reportKernels(ctx cell.Context, kernels kernel.Kinds) {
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
	ctx.Send(next, kindKernels.tag(0), []byte{byte(s.used)})
}
