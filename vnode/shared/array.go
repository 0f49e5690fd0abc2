package shared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/phx-grid/phx/internal/space"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

const (
	defaultPageBytes  = 4 << 10
	defaultCacheBytes = 64 << 20
	maxPageBytes      = 1 << 20
	maxBytes          = 1 << 40
	maxPages          = 1 << 32
	// frameBytes is about what the cache needs for a page, beside its values.
	frameBytes = 192
)

// ErrLost reports that a page's current values have gone with a process that crashed or is cut off.
var ErrLost = errors.New("lost with a process that failed")

// errLeft is the error of the calls that come after the process has given up its copies.
var errLeft = fmt.Errorf("this process has left the array: %w", vnode.ErrClosed)

// Options describes an array. Its element type, Len and PageLen must be the same in every process.
type Options struct {
	// Len is the number of elements. They may take 1 TiB, in 2^32 pages.
	Len int
	// PageLen is the number of elements in a page, which may take 1 MiB. The default fills 4 KiB.
	PageLen int
	// CacheBytes bounds this process's copies of pages. The default is 64 MiB. Each access that
	// is under way has room for its page all the same.
	CacheBytes int64
}

// Array is one process's handle on a shared array. It is safe for concurrent use.
//
// An access that fails has done nothing to the page at which it failed, nor to later ones.
// Once the process has left, the error is [vnode.ErrClosed].
type Array[T cell.Number] struct {
	p *process[T]
}

// Open makes this process a part of the array in a space, and the home of a share of its pages.
// If there is no array yet, it makes one of zeros.
//
// The array takes the space over: use the space for nothing else, and open the array in each of its processes.
func Open[T cell.Number](ctx context.Context, s *vnode.Space, opts Options) (*Array[T], error) {
	element := reflect.TypeFor[T]()
	size := int(element.Size())
	opts.PageLen, opts.CacheBytes = cmp.Or(opts.PageLen, defaultPageBytes/size), cmp.Or(opts.CacheBytes, defaultCacheBytes)
	err := opts.check(size)
	if err == nil && !(*space.Space)(s).TakeRole("shared array") {
		err = errors.New("this process has opened it already; share that handle, or use another space")
	}
	if err != nil {
		return nil, fmt.Errorf("open a shared array: %w", err)
	}
	p := startProcess[T](s, opts, size, fmt.Sprintf("%d × %v in pages of %d", opts.Len, element.Kind(), opts.PageLen))
	select {
	case <-p.ready:
		return &Array[T]{p}, nil
	case <-p.stopped:
		err = context.Cause(p.ctx)
	case <-ctx.Done():
		err = ctx.Err()
		go func() { _ = s.Leave(p.ctx) }() // it may have taken pages already, and nobody is left to hear of an error
	}
	return nil, fmt.Errorf("open a shared array: %w", err)
}

func (o Options) check(elementBytes int) error {
	switch {
	case o.Len < 1 || int64(o.Len) > maxBytes/int64(elementBytes):
		return fmt.Errorf("its Len is %d, and must be from 1 to %d", o.Len, maxBytes/int64(elementBytes))
	case o.PageLen < 1 || o.PageLen > maxPageBytes/elementBytes:
		return fmt.Errorf("its PageLen is %d, and must be from 1 to %d", o.PageLen, maxPageBytes/elementBytes)
	case o.pages() > maxPages:
		return fmt.Errorf("it has %d pages, and the limit is 2^32: raise PageLen", o.pages())
	case o.CacheBytes < 0:
		return fmt.Errorf("its CacheBytes is %d, and must not be negative", o.CacheBytes)
	}
	return nil
}

func (o Options) pages() uint64 { return uint64((o.Len-1)/o.PageLen + 1) }

// Len returns the number of elements.
func (a *Array[T]) Len() int { return a.p.opts.Len }

// PageLen returns the number of elements in a page. Element i is in page i / PageLen.
func (a *Array[T]) PageLen() int { return a.p.opts.PageLen }

// Read fills values with the elements from i on, one page after the other.
func (a *Array[T]) Read(ctx context.Context, i int, values []T) error {
	return a.each(ctx, "read", i, len(values), false, func(part []T) { values = values[copy(values, part):] })
}

// Write sets the elements from i on to values, one page after the other.
func (a *Array[T]) Write(ctx context.Context, i int, values []T) error {
	return a.each(ctx, "write", i, len(values), true, func(part []T) { values = values[copy(part, values):] })
}

// Update calls f once to change the n elements from i on, atomically. They must be in one page.
// f holds up the process's other accesses, so keep it short. It must not use the array, or keep the slice.
func (a *Array[T]) Update(ctx context.Context, i, n int, f func(values []T)) error {
	if i >= 0 && (n < 1 || n > a.PageLen()-i%a.PageLen()) {
		return fmt.Errorf("update %d elements at %d: they must be one or more within a page, which has %d", n, i, a.PageLen())
	}
	return a.each(ctx, "update", i, n, true, f)
}

// each calls f with each page's part of the n elements from i on.
func (a *Array[T]) each(ctx context.Context, call string, i, n int, write bool, f func([]T)) error {
	if i < 0 || i > a.Len()-n {
		return fmt.Errorf("%s %d elements at %d: the array has %d", call, n, i, a.Len())
	}
	for end := i + n; i < end; {
		page, offset := i/a.PageLen(), i%a.PageLen()
		count := min(end-i, a.PageLen()-offset)
		if err := a.access(ctx, vnode.ID(page), write, func(values []T) { f(values[offset : offset+count : offset+count]) }); err != nil {
			return fmt.Errorf("%s page %d, elements %d to %d: %w", call, page, i-offset, min(i-offset+a.PageLen(), a.Len())-1, err)
		}
		i += count
	}
	return nil
}

// access calls f with a copy of a page, under the lock.
func (a *Array[T]) access(ctx context.Context, page vnode.ID, write bool, f func([]T)) error {
	p := a.p
	p.mu.Lock()
	defer p.mu.Unlock()
	var waited *fault
	defer func() {
		if waited != nil {
			p.cache.unpin(page, waited)
		}
	}()
	for began := time.Now; ; {
		if err := cmp.Or(p.err, ctx.Err()); err != nil {
			return err
		}
		if values := p.cache.lookup(page, write, began); values != nil {
			f(values)
			return nil
		}
		if waited != nil && waited.lost {
			return ErrLost
		}
		now, earlier := time.Now(), waited
		if waited = p.cache.request(page, write, now); earlier != nil {
			p.cache.unpin(page, earlier)
		} else {
			began = func() time.Time { return now }
		}
		p.mu.Unlock()
		select {
		case <-waited.done:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
}

// Stay calls f, and has a leave of this process wait until f has returned. It is for accesses
// that must not be parted, such as taking a piece of work and storing its result. If the
// process has begun to leave, Stay fails with [vnode.ErrClosed] and does not call f.
//
// A leave that runs out of time counts as a crash, so f should take well under its 25 s.
func (a *Array[T]) Stay(f func() error) error {
	p := a.p
	p.mu.Lock()
	if p.err != nil || p.leaving {
		defer p.mu.Unlock()
		return cmp.Or(p.err, errLeft)
	}
	p.stays++
	p.mu.Unlock()
	defer p.update(func() { p.stays-- })
	return f()
}

// Leave hands this process's pages to the others, and takes it out of the space. A node's leave does
// the same by itself. It waits for [Array.Stay]. If ctx ends first, the process counts as failed.
//
// After the last process, a node keeps the array until it is opened again.
func (a *Array[T]) Leave(ctx context.Context) error {
	err := a.p.space.Leave(ctx)
	<-a.p.stopped
	if cause := context.Cause(a.p.ctx); err == nil && !errors.Is(cause, errLeft) {
		return cause
	}
	return err
}
