package distribution

import (
	"context"
	"errors"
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

// receiver is this node's seat in one transfer.
type receiver struct {
	*Spreader
	invitation
	news bell // for a report that should not wait

	mu        sync.Mutex
	report    report
	order     order
	ordered   cond.Var
	leavePull context.CancelFunc // ends the pull from the present parent
}

// receive brings the file to the path that locate returns, and calls settled with the
// outcome. After a success it supplies others, until ctx or the source's stream ends.
func (s *Spreader) receive(ctx context.Context, l rpc.Member[report, order], inv invitation, locate func() (string, error), settled func(error)) {
	r := &receiver{Spreader: s, invitation: inv, news: newBell(), leavePull: func() {}}
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer l.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	work, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	helpers.Go(func() {
		defer cancel(errInterrupted)
		r.takeOrders(l, abort)
	})
	helpers.Go(func() { r.sendReports(ctx, l) })
	helpers.Go(func() { r.probeAsOrdered(ctx) })

	var h *holding
	path, err := locate()
	if err == nil {
		r.note(func(rep *report) { rep.Path = path })
		h, err = r.obtain(work, path)
	}
	if err == nil {
		defer s.unhold(h)
		r.tell(func(rep *report) { rep.Phase, rep.Ticket, rep.Have = complete, h.ticket, h.size })
	} else if ctx.Err() == nil {
		r.tell(func(rep *report) { rep.Phase, rep.Error = failed, err.Error() })
	}
	settled(err)
	<-ctx.Done()
}

// note changes the next report.
func (r *receiver) note(change func(*report)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.report)
}

// tell changes the report, and has it sent now.
func (r *receiver) tell(change func(*report)) {
	r.note(change)
	r.news.ring()
}

func (r *receiver) sendReports(ctx context.Context, l rpc.Member[report, order]) {
	for last := (report{}); ctx.Err() == nil; {
		var tick <-chan time.Time
		if last.Phase < complete {
			tick = time.After(reportInterval)
		}
		select {
		case <-tick:
		case <-r.news:
		case <-ctx.Done():
		}
		var now report
		r.note(func(rep *report) { now = *rep })
		// Repeating that it starves tells a receiver from one that has frozen.
		if now != last || now.Starved {
			l.Send(now)
		}
		last = now
	}
}

func (r *receiver) takeOrders(l rpc.Member[report, order], abort context.CancelCauseFunc) {
	for {
		o, err := l.Receive()
		if err != nil {
			return
		}
		if o.Abort != "" {
			abort(abortError(o.Abort))
		}
		r.mu.Lock()
		if o.Parent != r.order.Parent {
			r.leavePull()
		}
		r.order = o
		r.ordered.Raise()
		r.mu.Unlock()
	}
}

func (r *receiver) probeAsOrdered(ctx context.Context) {
	for done := (probeOrder{}); ; {
		r.mu.Lock()
		err := r.ordered.Until(ctx, &r.mu, func() bool { return r.order.Probe != done })
		done = r.order.Probe
		r.mu.Unlock()
		if err != nil {
			return
		}
		probing, cancel := context.WithTimeout(ctx, roundLimit)
		delay := r.probe(probing, done.From, r.Manifest.Blob.Size)
		cancel()
		r.tell(func(rep *report) { rep.Probed, rep.Delay = done.Number, delay })
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
