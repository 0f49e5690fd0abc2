package shared

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/vnode"
)

// home stores the pages whose IDs this process holds, and knows who has copies of them.
// It is a state machine, with no lock, clock or goroutine.
type home struct {
	send      sendFunc
	pageBytes int

	// A page without an entry has no copies. It is all zeros, unless it is in lost.
	pages map[vnode.ID]*entry
	lost  vnode.Set
	// blocked has the pages with a request that waits.
	blocked map[vnode.ID]*entry
	// goneSince says when this home learned that a process is out of the space.
	goneSince map[vnode.ID]time.Time
	epoch     uint64
}

type entry struct {
	// data is out of date while the page has an owner. It is kept since the owner may have
	// withdrawn its request. Messages share it, so it is replaced and never changed.
	data   []byte
	copies []claim // the readers', or the owner's alone
	queue  []claim
}

// claim is a request for a copy, and then the copy.
type claim struct {
	process  vnode.ID
	serial   uint64
	write    bool
	recalled bool
}

// nobody is the owner of a page whose data got lost on its way home.
const nobody vnode.ID = 0

func newHome(send sendFunc, pageBytes int) *home {
	return &home{
		send: send, pageBytes: pageBytes, lost: vnode.Of(),
		pages: map[vnode.ID]*entry{}, blocked: map[vnode.ID]*entry{}, goneSince: map[vnode.ID]time.Time{},
	}
}

func (e *entry) owned() bool { return len(e.copies) > 0 && e.copies[0].write }

// receive handles a message to one of the home's pages.
func (h *home) receive(from vnode.ID, m message, now time.Time) {
	e, request := h.pages[m.page], m.kind == kindRead || m.kind == kindWrite
	switch {
	case e != nil:
	case !request:
		return
	case h.lost.Contains(m.page):
		h.send(from, message{kind: kindRefuse, page: m.page, serial: m.serial})
		return
	default:
		e = &entry{}
		h.pages[m.page] = e
	}
	named := func(c claim) bool { return c.process == from && c.serial == m.serial }
	switch owner := e.owned() && named(e.copies[0]); {
	case request:
		e.copies = slices.DeleteFunc(e.copies, func(c claim) bool { return c.process == from && !c.write })
		e.queue = append(e.queue, claim{process: from, serial: m.serial, write: m.kind == kindWrite})
	case owner && m.kind == kindMissing: // its release came first, and went down with an earlier home
		e.copies[0].process = nobody
	default:
		if owner && len(m.data) > 0 {
			e.data = bytes.Clone(m.data) // without the rest of the message's buffer
		}
		e.copies, e.queue = slices.DeleteFunc(e.copies, named), slices.DeleteFunc(e.queue, named)
	}
	h.advance(m.page, e, now)
}

// advance answers a page's requests in order, until one has to wait for a release.
func (h *home) advance(page vnode.ID, e *entry, now time.Time) {
	// A process that goes with a copy has failed, and stops reading within a lease's time.
	// An owner stays on record, since its page is lost without it.
	givenUp := func(c claim) bool {
		since, gone := h.goneSince[c.process]
		return gone && now.Sub(since) >= leaseTime
	}
	for ; len(e.queue) > 0; e.queue = slices.Delete(e.queue, 0, 1) {
		request := e.queue[0]
		e.copies = slices.DeleteFunc(e.copies, func(c claim) bool { return !c.write && givenUp(c) })
		switch _, gone := h.goneSince[request.process]; {
		case gone:
		case e.owned() && givenUp(e.copies[0]):
			h.send(request.process, message{kind: kindRefuse, page: page, serial: request.serial})
		case e.owned() || request.write && len(e.copies) > 0:
			h.recall(page, e)
			return
		default:
			e.copies = append(e.copies, request)
			h.send(request.process, message{kindGrant, page, request.serial, h.epoch, e.data})
		}
	}
	if delete(h.blocked, page); len(e.data) == 0 && len(e.copies) == 0 {
		delete(h.pages, page)
	}
}

func (h *home) recall(page vnode.ID, e *entry) {
	h.blocked[page] = e
	for i, c := range e.copies {
		if !c.recalled && c.process != nobody {
			e.copies[i].recalled = true
			h.send(c.process, message{kind: kindRecall, page: page, serial: c.serial})
		}
	}
}

// tick goes on with the requests that wait for processes which have gone.
func (h *home) tick(now time.Time, present func(process vnode.ID) bool) {
	for _, page := range slices.Sorted(maps.Keys(h.blocked)) {
		e := h.blocked[page]
		for _, c := range slices.Concat(e.copies, e.queue) {
			if _, known := h.goneSince[c.process]; !known && !present(c.process) {
				h.goneSince[c.process] = now
			}
		}
		h.advance(page, e, now)
	}
}

// lose notes that pages have come without their entries. [home.restore] may bring some back.
func (h *home) lose(pages vnode.Set) { h.lost = h.lost.Union(pages) }

// restore takes an owner's copy of a page that was lost.
func (h *home) restore(page vnode.ID, data []byte) { h.pages[page] = &entry{data: data} }

// pack removes pages, and returns them for their next home.
func (h *home) pack(pages vnode.Set) ([]byte, error) {
	lost, err := h.lost.Intersect(pages).MarshalBinary()
	if err != nil {
		return nil, err
	}
	h.epoch++
	h.lost = h.lost.Subtract(pages)
	var w wire.Writer
	w.Bytes(lost)
	candidates := pages.All()
	if uint64(len(h.pages)) < pages.Len() { // most of the array is untouched
		candidates = slices.Values(slices.Sorted(maps.Keys(h.pages)))
	}
	for page := range candidates {
		if e := h.pages[page]; e != nil && pages.Contains(page) {
			w.Uint(uint64(page))
			w.Bytes(e.data)
			writeClaims(&w, e.copies)
			writeClaims(&w, e.queue)
			delete(h.pages, page)
			delete(h.blocked, page)
		}
	}
	return w, nil
}

// unpack takes in what another home has packed.
func (h *home) unpack(state []byte, now time.Time) error {
	r := wire.NewReader(state)
	var lost vnode.Set
	if err := lost.UnmarshalBinary(r.Bytes()); err != nil {
		return err
	}
	h.lose(lost)
	for r.Len() > 0 {
		page := vnode.ID(r.Uint())
		e := &entry{data: bytes.Clone(r.Bytes()), copies: readClaims(r), queue: readClaims(r)}
		if r.Err() != nil || len(e.data) != 0 && len(e.data) != h.pageBytes {
			return wire.ErrMalformed
		}
		for _, c := range e.copies { // the old home may have renewed its lease until just now
			if _, gone := h.goneSince[c.process]; gone {
				h.goneSince[c.process] = now
			}
		}
		h.pages[page] = e
		h.advance(page, e, now)
	}
	return nil
}

// writeClaims leaves out what has been recalled. The next home asks again, in case this one goes before its recalls do.
func writeClaims(w *wire.Writer, claims []claim) {
	w.Count(len(claims))
	for _, c := range claims {
		w.Uint(uint64(c.process))
		w.Uint(c.serial)
		w.Bool(c.write)
	}
}

func readClaims(r *wire.Reader) (claims []claim) {
	for range r.Count() {
		claims = append(claims, claim{process: vnode.ID(r.Uint()), serial: r.Uint(), write: r.Bool()})
	}
	return claims
}
