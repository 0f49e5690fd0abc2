package rank

import (
	"slices"
	"unsafe"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// smallBytes is the size up to which the runtime's copy of a message is cheaper than a buffer of its own.
const smallBytes = 2 << 10

// turn is the runtime's own [cell.Context]. Its further methods are described in
// internal/job/cellexec/worker_midway.go.
type turn interface {
	cell.Context
	Flush() (goOn bool)
	Next(cell.Cost) (_ cell.Message, ok bool)
	Poll()
	Share(to vnode.ID, many vnode.Set, tag int, data *buffer.Shared)
	Hold() *buffer.Shared
}

// outbox is a rank's state as a sender.
type outbox struct {
	// unsent is set if the handler under way has sends that have not taken effect.
	unsent  bool
	header  [headerBytes + offsetBytes]byte
	scratch []byte
	one     complex128 // room for the value of [AllreduceOne]
	loans   []loan
}

// A sender keeps a copy of each message until its receiver has it. A large body may be lent
// instead: it goes to the link from where it lies, and is copied only if no receipt has come
// by the end of the call. Until then nothing may change it.
type loan struct {
	*buffer.Shared
	body []byte
}

// passing is how a send takes its body.
type passing bool

const copied, lent passing = false, true

// send is an event. to is one ID, unless many is not empty.
func (p *process) send(to vnode.ID, many vnode.Set, tag int, header, body []byte, how passing) {
	if p.beginEvent(); p.hash(to, header, body) {
		return
	}
	p.unsent = true
	if len(body) > smallBytes {
		l := loan{buffer.Borrow(header, body), body}
		if p.ctx.Share(to, many, tag, l.Shared); how == lent && len(body) >= buffer.MinLoan {
			p.loans = append(p.loans, l)
		} else {
			l.Fill()
			l.Release()
		}
	} else if p.scratch = append(append(p.scratch[:0], header...), body...); many.Empty() {
		p.ctx.Send(to, tag, p.scratch)
	} else {
		p.ctx.Multicast(many, tag, p.scratch)
	}
}

// push makes the sends so far take effect, and reports whether the rank may keep its core.
func (p *process) push() (goOn bool) {
	if !p.unsent || p.closing {
		return true
	}
	p.unsent = false
	return p.ctx.Flush()
}

// flush follows the sends of a call, unless a receive does.
func (p *process) flush() { p.pause(!p.push()) }

// finish is flush at the end of a call that may have lent something.
func (p *process) finish() {
	p.flush()
	p.endLoans()
}

// endLoans returns the lent bodies to the rank.
func (p *process) endLoans() {
	if len(p.loans) == 0 {
		return
	}
	poll := p.ctx.Poll
	if p.closing {
		poll = func() {}
	}
	poll()
	for _, l := range p.loans {
		l.Return(poll)
	}
	p.loans = slices.Delete(p.loans, 0, len(p.loans))
}

// endLoansOf comes before a call writes to buf.
func (p *process) endLoansOf(buf []byte) {
	if slices.ContainsFunc(p.loans, func(l loan) bool { return overlap(l.body, buf) }) {
		p.push()
		p.endLoans()
	}
}

func overlap(a, b []byte) bool {
	startA, startB := uintptr(unsafe.Pointer(unsafe.SliceData(a))), uintptr(unsafe.Pointer(unsafe.SliceData(b)))
	return startA < startB+uintptr(len(b)) && startB < startA+uintptr(len(a))
}
