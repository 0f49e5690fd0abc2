package distribution

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/routing/rpc"
)

const reportInterval = 250 * time.Millisecond

var errInterrupted = errors.New("the source has gone")

// abortError is the source's reason to give a transfer up for good.
type abortError string

func (e abortError) Error() string { return string(e) }

// receiver is this node's part in one transfer.
type receiver struct {
	*Service
	invitation
	// source is the stream to the source. Reports are too few and small to fill its
	// window, so sending one does not block.
	source rpc.Member[report, order]

	mu           cond.Monitor // it changes with each order
	report, sent report
	order        order
	stopPull     context.CancelFunc // ends the pull from the present parent
}

// receive brings the file to the place that locate returns, and calls finished with the
// outcome. After a success it supplies others, until ctx or the source's stream ends.
func (s *Service) receive(ctx context.Context, source rpc.Member[report, order], inv invitation, locate func() (place, error), finished func(error)) {
	r := &receiver{Service: s, invitation: inv, source: source, stopPull: func() {}}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer source.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	work, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	helpers.Go(func() {
		defer cancel(errInterrupted)
		r.readOrders(abort)
	})
	helpers.Go(func() { r.probeAsOrdered(ctx) })
	helpers.Go(func() {
		for cond.Sleep(work, reportInterval) == nil {
			r.sendReport(func(*report) {})
		}
	})

	var f *sharedFile
	at, err := locate()
	if err == nil {
		r.updateReport(func(rep *report) { rep.Path = at.path })
		f, err = r.obtain(work, at)
	}
	if err == nil {
		if inv.Folder != nil {
			defer func() { _ = os.Remove(at.blob) }() // or else a later copy does
		}
		defer s.unshare(f)
		r.sendReport(func(rep *report) { rep.Phase, rep.FileID, rep.Have = complete, f.fileID, f.size })
	} else if ctx.Err() == nil {
		r.sendReport(func(rep *report) { rep.Phase, rep.Error = failed, err.Error() })
	}
	abort(nil) // there is no more progress to report
	finished(err)
	<-ctx.Done()
}

// updateReport changes the report, which is sent within reportInterval.
func (r *receiver) updateReport(change func(*report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report)
}

// sendReport changes the report, and sends it if it says anything new. A receiver that waits
// for bytes repeats that, so that the source can tell it from one that has frozen.
func (r *receiver) sendReport(change func(*report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if change(&r.report); r.report != r.sent || r.report.Starved {
		r.sent = r.report
		r.source.Send(r.report)
	}
}

func (r *receiver) readOrders(abort context.CancelCauseFunc) {
	for o, err := r.source.Receive(); err == nil && !o.End; o, err = r.source.Receive() {
		if o.Abort != "" {
			abort(abortError(o.Abort))
		}
		r.mu.Update(func() {
			if o.Parent != r.order.Parent {
				r.stopPull()
			}
			r.order = o
		})
	}
}

func (r *receiver) probeAsOrdered(ctx context.Context) {
	var last, next probeOrder
	for ; r.mu.Await(ctx, func() bool { next = r.order.Probe; return next != last }) == nil; last = next {
		probing, cancel := context.WithTimeout(ctx, roundLimit)
		delay := r.probe(probing, next.From, r.Manifest.Blob.Size)
		cancel()
		r.sendReport(func(rep *report) { rep.Probed, rep.Delay = next.Number, delay })
	}
}
