package shared

import (
	"container/list"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// leaseTime is how long a reader trusts its copies without word from their home. It is below
// the 3 s after which a live process can first be declared failed. Safety does not rest on
// that, since a home also waits this long after the failure.
const leaseTime = 2 * time.Second

// lease covers the readers' copies that one home has granted in one epoch. Each grant renews
// it, as it shows that the home still has those pages and had not given this process up. So a
// lease needs no messages of its own, and one page fault renews it for all its pages.
type lease struct {
	epoch uint64
	ends  time.Time
}

// covers also asks the wall clock, because the monotonic one stands still while a machine sleeps.
func (l *lease) covers(t time.Time) bool { return t.Before(l.ends) && t.UnixNano() < l.ends.UnixNano() }

// cache has this process's copies of pages. It is a state machine, with no lock, clock or goroutine.
type cache[T cell.Number] struct {
	send     sendFunc
	pageLen  int
	capacity int // in pages; accesses that are under way may have one more each

	frames map[vnode.ID]*frame[T]
	recent list.List           // the frames, the one that was used last at the front
	leases map[vnode.ID]*lease // by home
	serial uint64
}

// frame has a copy of a page, or the fault that waits for one, or for a moment neither.
type frame[T cell.Number] struct {
	page   vnode.ID
	serial uint64
	values []T
	lease  *lease // nil for the owner's copy
	fault  *fault
	// pins counts the accesses that waited for the copy and have yet to use it. A recall
	// waits for them, or processes that want one page could pass it round without any using it.
	pins     int
	recalled bool
	place    *list.Element
}

// fault is a request for a copy.
type fault struct {
	write   bool
	sent    time.Time
	waiters int
	done    chan struct{} // closed when it is answered or withdrawn
	ended   bool
	lost    bool
}

func newCache[T cell.Number](send sendFunc, pageLen, capacity int) *cache[T] {
	return &cache[T]{send: send, pageLen: pageLen, capacity: capacity, frames: map[vnode.ID]*frame[T]{}, leases: map[vnode.ID]*lease{}}
}

// lookup returns a page's values, or nil if there is no copy that will do. began gives a time
// at which the access was under way, and is called only for a reader's copy. The lease may have
// run out since: the copy was then current at some point during the access, which is enough.
func (c *cache[T]) lookup(page vnode.ID, write bool, began func() time.Time) []T {
	f := c.frames[page]
	if f == nil || f.values == nil || f.lease != nil && (write || !f.lease.covers(began())) {
		return nil
	}
	c.recent.MoveToFront(f.place)
	return f.values
}

// request follows a lookup that failed. The caller waits for the fault, looks again, and then calls [cache.unpin].
func (c *cache[T]) request(page vnode.ID, write bool, now time.Time) *fault {
	f := c.frames[page]
	if f == nil {
		f = &frame[T]{page: page}
		c.frames[page], f.place = f, c.recent.PushFront(f)
	}
	if f.fault == nil {
		c.serial++
		f.serial, f.values, f.recalled = c.serial, nil, false
		f.fault = &fault{write: write, sent: now, done: make(chan struct{})}
		request := message{kind: kindRead, page: page, serial: f.serial}
		if write {
			request.kind = kindWrite
		}
		c.send(page, request)
	}
	f.fault.waiters++
	c.evict()
	return f.fault
}

// unpin says that an access is through with a fault, whether or not that has ended.
func (c *cache[T]) unpin(page vnode.ID, waited *fault) {
	if f := c.frames[page]; waited.ended {
		f.pins--
		c.settle(f)
	} else {
		waited.waiters--
	}
	c.evict()
}

func (f *frame[T]) endFault() {
	f.pins += f.fault.waiters
	f.fault.ended = true
	close(f.fault.done)
	f.fault = nil
}

// settle does what had to wait until no access needed a frame.
func (c *cache[T]) settle(f *frame[T]) {
	if f.fault == nil && f.pins == 0 && (f.recalled || f.values == nil) {
		c.release(f)
	}
}

// release gives up a frame's copy, or withdraws its request.
func (c *cache[T]) release(f *frame[T]) {
	if f.values != nil || f.fault != nil {
		m := message{kind: kindRelease, page: f.page, serial: f.serial}
		if f.lease == nil {
			m.data = cell.Bytes(f.values)
		}
		c.send(f.page, m)
	}
	if f.values = nil; f.fault != nil {
		f.endFault()
	}
	if f.pins == 0 {
		delete(c.frames, f.page)
		c.recent.Remove(f.place)
	}
}

// evict also withdraws requests whose accesses have given up, as their copies would need room.
func (c *cache[T]) evict() {
	for e := c.recent.Back(); e != nil && len(c.frames) > c.capacity; {
		f := e.Value.(*frame[T])
		if e = e.Prev(); f.pins == 0 && (f.fault == nil || f.fault.waiters == 0) {
			c.release(f)
		}
	}
}

// receive handles a grant, a refusal or a recall.
func (c *cache[T]) receive(from vnode.ID, m message) {
	f := c.frames[m.page]
	current := f != nil && f.serial == m.serial && (f.values != nil || f.fault != nil)
	switch {
	case m.kind == kindRecall && !current:
		c.send(m.page, message{kind: kindMissing, page: m.page, serial: m.serial})
		return
	case m.kind == kindRecall:
		f.recalled = true
	case !current || f.fault == nil: // the request was withdrawn
		return
	case m.kind == kindRefuse:
		f.fault.lost = true
		f.endFault()
	default:
		if f.values = make([]T, c.pageLen); len(m.data) > 0 {
			cell.UnpackInto(f.values, m.data)
		}
		if f.lease = c.renew(from, m.epoch, f.fault.sent); f.fault.write {
			f.lease = nil
		}
		f.endFault()
	}
	c.settle(f)
}

// renew counts from the request, which was sent before the home could grant it.
func (c *cache[T]) renew(home vnode.ID, epoch uint64, requested time.Time) *lease {
	l := c.leases[home]
	if l == nil || l.epoch != epoch {
		l = &lease{epoch: epoch}
		c.leases[home] = l
	}
	if ends := requested.Add(leaseTime); ends.After(l.ends) {
		l.ends = ends
	}
	return l
}

// survey gives up all copies of pages whose home has crashed. The new home gets the owner's.
func (c *cache[T]) survey(home vnode.ID, pages vnode.Set) {
	c.releaseAll(func(f *frame[T]) bool {
		if pages.Contains(f.page) && f.values != nil {
			if f.lease == nil {
				c.send(home, message{kind: kindOffer, page: f.page, data: cell.Bytes(f.values)})
			}
			f.values = nil
		}
		return pages.Contains(f.page)
	})
	c.send(home, message{kind: kindSurveyed})
}

// processGone withdraws every request, since it or its answer may have gone with that process. The accesses ask again.
func (c *cache[T]) processGone(process vnode.ID) {
	delete(c.leases, process)
	c.releaseAll(func(f *frame[T]) bool { return f.fault != nil })
}

func (c *cache[T]) releaseAll(selected func(*frame[T]) bool) {
	for _, page := range slices.Sorted(maps.Keys(c.frames)) {
		if f := c.frames[page]; selected(f) {
			c.release(f)
		}
	}
}
