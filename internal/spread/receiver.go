package spread

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/signal"
	"github.com/phx-grid/phx/internal/stream"
)

const (
	reportInterval = 250 * time.Millisecond
	// pullPause is the time before a parent that has failed is tried again. By then
	// the tracker has usually named another.
	pullPause = 500 * time.Millisecond
)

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
	ordered   signal.Signal
	leavePull context.CancelFunc // ends the pull from the present parent
}

// receive brings the file to the path that locate returns, and calls settled with the
// outcome. After a success it supplies others, until ctx or the source's stream ends.
func (s *Spreader) receive(ctx context.Context, l lines, inv invitation, locate func() (string, error), settled func(error)) {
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

func (r *receiver) sendReports(ctx context.Context, l lines) {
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
			_ = send(l, now) // takeOrders sees a stream that has ended
		}
		last = now
	}
}

func (r *receiver) takeOrders(l lines, abort context.CancelCauseFunc) {
	for {
		o, err := next[order](l)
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

// fill completes a part, from whichever parents the tracker names.
func (r *receiver) fill(ctx context.Context, p *part, h *holding) error {
	for !p.complete() && ctx.Err() == nil {
		pulling, leave := context.WithCancel(ctx)
		r.mu.Lock()
		_ = r.ordered.Until(ctx, &r.mu, func() bool { return r.order.Parent != supplier{} }) // pull sees the end of ctx
		parent := r.order.Parent
		if r.leavePull = leave; parent != r.report.Parent {
			r.report.Parent, r.report.Relay, r.report.Mismatch = parent, peer.ID{}, false
		}
		r.mu.Unlock()

		err := r.pull(pulling, parent, p, h)
		if err == nil && !p.complete() {
			sleep(pulling, pullPause)
		}
		if leave(); err != nil {
			return err
		}
	}
	if !p.complete() {
		return context.Cause(ctx)
	}
	return nil
}

// pull takes what it can get from one parent. Only a fault of this node's is an error.
func (r *receiver) pull(ctx context.Context, from supplier, p *part, h *holding) error {
	r.note(func(rep *report) { rep.Starved = true })
	c := r.connect(ctx, from, p.at)
	if c == nil {
		return nil
	}
	defer closeWith(ctx, c)()
	for buf := make([]byte, pieceBytes); !p.complete(); {
		n, _ := c.Read(buf[:p.room()])
		if n == 0 {
			break
		}
		r.note(func(rep *report) { rep.Starved = false })
		err := p.append(buf[:n])
		mismatch := errors.Is(err, errMismatch)
		if err != nil && !mismatch {
			return err
		}
		// Bytes go on before their block is checked, or each hop would add a block's
		// time. Whoever gets bad ones finds out as this node does.
		h.change(func() { h.have = p.at })
		r.note(func(rep *report) {
			rep.Have, rep.Starved, rep.Mismatch = max(rep.Have, p.at), !p.complete(), mismatch
		})
		if mismatch {
			break
		}
	}
	return nil
}

// connect returns the stream of a parent's bytes from an offset, or nil.
func (r *receiver) connect(ctx context.Context, to supplier, offset int64) *stream.Conn {
	if r.Manifest.Blob.Size > smallBytes {
		if route := r.approach(ctx, to.Node); route.Hops > 1 && ctx.Err() == nil {
			r.tell(func(rep *report) { rep.Relay = route.Via })
		}
	}
	c, err := r.streams.Dial(ctx, to.Node, servicePull)
	if err != nil {
		return nil
	}
	_ = send(c, pullRequest{to.Ticket, offset}) // if it fails, so does the first read
	return c
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
