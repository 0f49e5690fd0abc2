package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	tagPage    = iota // of the messages to a page's ID
	tagProcess        // of those to a process
)

const (
	// Pages move in batches of batchBytes, or in maxBatches larger ones, as each is an entry of the ownership log.
	batchBytes = 4 << 20
	maxBatches = 4096
	// tickInterval is how often a home looks whether a process that it waits for has gone.
	tickInterval = leaseTime / 8
)

// process puts locks, a clock and the space around a home and a cache.
type process[T cell.Number] struct {
	space     *vnode.Space
	opts      Options
	pageBytes int
	// ctx ends with the process, and its cause says why. stopped is closed when all goroutines have returned.
	ctx            context.Context
	ready, stopped chan struct{}
	// There are two, so that the answer to a survey never waits behind
	// messages for the home that is busy with it.
	toPages, toProcesses *outbox
	// asked has the processes that have yet to answer this one's survey. Only Serve's goroutine uses it.
	asked map[vnode.ID]bool

	homeMu sync.Mutex
	home   *home

	mu      sync.Mutex
	changed cond.Var // for the fields below, and the processes of the space
	cache   *cache[T]
	err     error // why there are no more accesses
	leaving bool
	stays   int               // the calls of [Array.Stay] that are under way
	flushed map[vnode.ID]bool // the leavers whose releases have all been received
}

func startProcess[T cell.Number](s *vnode.Space, opts Options, elementBytes int, layout string) *process[T] {
	ctx, stop := context.WithCancelCause(context.Background())
	p := &process[T]{
		space: s, opts: opts, pageBytes: opts.PageLen * elementBytes, ctx: ctx,
		ready: make(chan struct{}), stopped: make(chan struct{}),
		toPages: &outbox{space: s, tag: tagPage}, toProcesses: &outbox{space: s, tag: tagProcess},
		asked: map[vnode.ID]bool{}, flushed: map[vnode.ID]bool{},
	}
	p.home = newHome(p.send, p.pageBytes)
	p.cache = newCache[T](p.send, opts.PageLen, int(min(max(opts.CacheBytes/int64(p.pageBytes+frameBytes), 1), math.MaxInt32)))

	var running sync.WaitGroup
	run := func(f func() error) {
		running.Go(func() {
			// When the space closes, only Serve can tell whether the pages were handed over.
			if err := f(); err != nil && !errors.Is(err, vnode.ErrClosed) {
				stop(err)
			}
		})
	}
	run(func() error { return p.toPages.run(ctx) })
	run(func() error { return p.toProcesses.run(ctx) })
	run(p.tick)
	// A leave does not wait for a watcher that comes late.
	var watching sync.WaitGroup
	for _, handle := range []func(vnode.Event) error{p.noteDeparture, p.flushOnLeave} {
		watching.Add(1)
		run(func() error { return p.watch(sync.OnceFunc(watching.Done), handle) })
	}
	watching.Wait()
	go func() {
		stop(cmp.Or(p.serve(layout), errLeft))
		p.update(func() { p.endAccesses(context.Cause(ctx)) })
		running.Wait()
		_ = s.Close(context.Background()) // after an error, so that the others do not wait for this process
		close(p.stopped)
	}()
	return p
}

func (p *process[T]) send(to vnode.ID, m message) {
	if to < vnode.Limit {
		p.toPages.push(to, m)
	} else {
		p.toProcesses.push(to, m)
	}
}

func (p *process[T]) update(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Raise()
}

func (p *process[T]) atHome(f func(now time.Time)) {
	p.homeMu.Lock()
	defer p.homeMu.Unlock()
	f(time.Now())
}

// serve receives all messages. It returns nil once the process has handed its pages over and left.
func (p *process[T]) serve(layout string) error {
	return p.space.Serve(p.ctx, vnode.Spread{
		IDs: vnode.Range(0, vnode.ID(p.opts.pages())), Layout: layout,
		Batch: max(uint64(batchBytes/p.pageBytes), p.opts.pages()/maxBatches),
		Pack: func(pages vnode.Set) (state []byte, err error) {
			p.atHome(func(time.Time) { state, err = p.home.pack(pages) })
			return state, err
		},
		Unpack: func(_ vnode.Set, state []byte) (err error) {
			if state != nil {
				p.atHome(func(now time.Time) { err = p.home.unpack(state, now) })
			}
			return err
		},
		Lost:  p.survey,
		Ready: func() { close(p.ready) },
		// Every leaver needs homes until they have received its releases.
		Drain: func(ctx context.Context) error {
			p.mu.Lock()
			defer p.mu.Unlock()
			flushing := func(other vnode.Process) bool { return other.Leaving && !p.flushed[other.Self] }
			return p.changed.Until(ctx, &p.mu, func() bool { return !slices.ContainsFunc(p.space.Processes(), flushing) })
		},
	}, p.receive)
}

// receive handles a message to one of this process's pages, or to itself.
func (p *process[T]) receive(msg vnode.Message) error {
	m, err := decode(msg.Data, p.pageBytes)
	if err != nil {
		return fmt.Errorf("a message from process %d: %w", msg.From, err)
	}
	switch m.kind {
	case kindRead, kindWrite, kindRelease, kindMissing:
		p.atHome(func(now time.Time) { p.home.receive(msg.From, m, now) })
	case kindGrant, kindRefuse, kindRecall:
		p.update(func() { p.cache.receive(msg.From, m) })
		if m.kind == kindGrant {
			runtime.Gosched() // the access that waits goes on here, before the next receive spins on this thread
		}
	case kindSurvey:
		var pages vnode.Set
		if err = pages.UnmarshalBinary(m.data); err == nil {
			p.update(func() { p.cache.survey(msg.From, pages) })
		}
	case kindOffer:
		if p.asked[msg.From] {
			p.atHome(func(time.Time) { p.home.restore(m.page, m.data) })
		}
	case kindSurveyed:
		delete(p.asked, msg.From)
	case kindFlushed:
		p.update(func() { p.flushed[msg.From] = true })
	}
	return err
}

// survey collects the owners' copies of pages whose home has crashed. Requests wait meanwhile.
func (p *process[T]) survey(pages vnode.Set) error {
	data, err := pages.MarshalBinary()
	if err != nil {
		return err
	}
	p.atHome(func(time.Time) { p.home.lose(pages) })
	for _, other := range p.space.Processes() {
		p.asked[other.Self] = true
		p.send(other.Self, message{kind: kindSurvey, data: data})
	}
	defer clear(p.asked)
	for slices.ContainsFunc(p.space.Processes(), func(other vnode.Process) bool { return p.asked[other.Self] }) {
		brief, cancel := context.WithTimeout(p.ctx, tickInterval) // a process may go in place of answering
		msg, err := p.space.Recv(brief, tagProcess)
		if cancel(); err == nil {
			err = p.receive(msg)
		}
		if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
	}
	return nil
}

func (p *process[T]) tick() error {
	present := func(process vnode.ID) bool {
		_, ok := p.space.Holder(process)
		return ok && process != nobody
	}
	for ticks := time.Tick(tickInterval); ; {
		select {
		case <-ticks:
			p.atHome(func(now time.Time) { p.home.tick(now, present) })
		case <-p.ctx.Done():
			return nil
		}
	}
}

// watch handles the space's events. It calls started once it is sure to see the next.
func (p *process[T]) watch(started func(), handle func(vnode.Event) error) error {
	for event, err := range p.space.Watch(p.ctx) {
		if started(); err == nil {
			err = handle(event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *process[T]) noteDeparture(event vnode.Event) error {
	if event.Kind == vnode.Left || event.Kind == vnode.Failed {
		p.update(func() {
			delete(p.flushed, event.Process.Self)
			p.cache.processGone(event.Process.Self)
		})
	}
	return nil
}

// flushOnLeave holds up this process's leave until the homes have its copies. A home gives up an
// owner that has gone, and so must not find that one's release still under way.
func (p *process[T]) flushOnLeave(event vnode.Event) error {
	self := p.space.Self()
	if !slices.ContainsFunc(event.Processes, func(other vnode.Process) bool { return other.Self == self && other.Leaving }) {
		return nil
	}
	p.mu.Lock()
	if p.leaving {
		p.mu.Unlock()
		return nil
	}
	p.leaving = true
	err := p.changed.Until(p.ctx, &p.mu, func() bool { return p.stays == 0 })
	p.endAccesses(errLeft)
	if p.mu.Unlock(); err != nil {
		return err
	}
	if err := p.toPages.flush(p.ctx); err != nil {
		return err
	}
	if err := (*space.Space)(p.space).AwaitRead(p.ctx, tagPage); err != nil {
		return err
	}
	for _, other := range p.space.Processes() {
		p.send(other.Self, message{kind: kindFlushed})
	}
	return p.toProcesses.flush(p.ctx)
}

// endAccesses fails those that wait and all later ones, and gives up the copies.
func (p *process[T]) endAccesses(why error) {
	p.err = cmp.Or(p.err, why)
	p.cache.releaseAll(func(*frame[T]) bool { return true })
}
