package shared

import (
	"context"
	"errors"
	"sync"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode"
)

// outbox sends messages in order, and never blocks: two processes that waited to send while
// they should be receiving could wait for each other. What finds no room goes to a goroutine.
//
// The protocol bounds the queue: it has a few messages for each access that is under way
// in the space, and for each copy in a cache.
type outbox struct {
	space *vnode.Space
	tag   int

	mu              sync.Mutex
	filled, emptied cond.Var
	queue           []envelope
	unsent          int // those in the queue, and those that run has taken from it
	buf             []byte
}

type envelope struct {
	to vnode.ID
	message
}

func (o *outbox) push(to vnode.ID, m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.unsent == 0 {
		if o.buf = m.appendTo(o.buf[:0]); (*space.Space)(o.space).TrySend(uint64(to), o.tag, o.buf) {
			return
		}
	}
	o.queue = append(o.queue, envelope{to, m})
	o.unsent++
	o.filled.Raise()
}

// flush waits until the space has all the messages.
func (o *outbox) flush(ctx context.Context) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.emptied.Until(ctx, &o.mu, func() bool { return o.unsent == 0 })
}

// run sends until ctx or the space ends.
func (o *outbox) run(ctx context.Context) error {
	var batch []envelope
	var buf []byte
	for {
		o.mu.Lock()
		if o.unsent -= len(batch); o.unsent == 0 {
			o.emptied.Raise()
		}
		clear(batch)
		err := o.filled.Until(ctx, &o.mu, func() bool { return len(o.queue) > 0 })
		batch, o.queue = o.queue, batch[:0]
		if o.mu.Unlock(); err != nil {
			return err
		}
		for _, e := range batch {
			buf = e.appendTo(buf[:0])
			if err := o.space.Send(ctx, e.to, o.tag, buf); err != nil && !errors.Is(err, vnode.ErrGone) {
				return err
			}
		}
	}
}
