package distribution

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

const (
	// pullPause is the time before a parent that has failed is tried again. By then
	// the tracker has usually named another.
	pullPause = 500 * time.Millisecond
	// A receiver asks ahead for what it has lately got in leadTime, or minLeadBytes.
	leadTime     = 500 * time.Millisecond
	minLeadBytes = 256 << 10
)

// lead bounds the bytes under way by their time. All that two nodes tell each other
// waits behind them, and on a slow link a stream's own window lasts many seconds.
type lead struct {
	recent float64 // bytes, which fade
	when   time.Time
	until  int64
}

// advance notes n bytes that end at an offset, and reports whether to ask for more.
func (l *lead) advance(now time.Time, offset int64, n int) (until int64, more bool) {
	l.recent = l.recent*math.Exp(-now.Sub(l.when).Seconds()/leadTime.Seconds()) + float64(n)
	l.when = now
	ahead := max(minLeadBytes, int64(l.recent))
	if more = l.until-offset < ahead*3/4; more {
		l.until = offset + ahead
	}
	return l.until, more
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
	c, ok := r.connect(ctx, from.Node)
	if !ok {
		return nil
	}
	defer closeWith(ctx, c.Conn)()
	var ahead lead
	start := p.at
	for buf, n := make([]byte, pieceBytes), 0; !p.complete(); {
		if until, more := ahead.advance(time.Now(), p.at, n); more {
			c.Send(pullRequest{from.Ticket, p.at, until})
		}
		if n, _ = c.Conn.Read(buf[:p.room()]); n == 0 {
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
			rep.Have, rep.Starved, rep.Mismatch = max(rep.Have, p.at), !p.complete(), mismatch && p.good >= start
		})
		if mismatch {
			break
		}
	}
	return nil
}

// connect opens a stream to pull from.
func (r *receiver) connect(ctx context.Context, to peer.ID) (rpc.Member[pullRequest, rpc.None], bool) {
	if r.Manifest.Blob.Size > smallBytes {
		if route := r.approach(ctx, to, r.Manifest.Blob.Size); route.Hops > 1 && ctx.Err() == nil {
			r.tell(func(rep *report) { rep.Relay = route.Via })
		}
	}
	c, err := servicePull.Open(ctx, r.net.RPC(), to)
	return c, err == nil
}
