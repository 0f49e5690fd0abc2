package rank

import (
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/internal/state"
)

// Status describes a message. Count is its number of elements.
type Status struct{ From, Tag, Count int }

var fromNobody = Status{From: Nobody, Tag: Any}

// Send sends a copy of data. It never waits for the receiver, and so is MPI's Isend too. Tags are
// from 0 to 2³¹−1. Messages from one rank that match a receive arrive in the order of their sends.
func Send[T Element](c *Comm, to, tag int, data []T) {
	c.sendTo(to, tag, typeOf[T](), bytesOf(data))
	c.process.finish()
}

// Recv waits for a message, and copies it to the start of buf. from and tag may be [Any].
// It must have been sent as the same type, and must fit.
func Recv[T Element](c *Comm, from, tag int, buf []T) Status {
	return c.recv(callRecv, from, tag, typeOf[T](), bytesOf(buf))
}

// Sendrecv is a Send and then a Recv with the same tag.
func Sendrecv[T Element](c *Comm, to int, data []T, from int, buf []T, tag int) Status {
	c.sendTo(to, tag, typeOf[T](), bytesOf(data))
	status := c.recv(callSendrecv, from, tag, typeOf[T](), bytesOf(buf))
	c.process.finish()
	return status
}

// SendValue is Send for one value of any type that can travel as in [cell.Auto]. Its slices
// arrive without their spare capacity, and empty ones as nil.
func SendValue[T any](c *Comm, to, tag int, value T) {
	codec, err := state.ValueOf[T]()
	var data []byte
	if err == nil {
		data, err = codec.Clipped().Encode(value)
	}
	if err != nil {
		c.process.failf("SendValue: %v", err)
	}
	c.sendTo(to, tag, valueType, data)
	c.process.finish()
}

// RecvValue is Recv for a message of SendValue.
func RecvValue[T any](c *Comm, from, tag int) (value T, _ Status) {
	if from == Nobody {
		return value, fromNobody
	}
	m := c.process.receive(callRecv, c.pattern(from, tag))
	c.checkType(m, valueType)
	codec, err := state.ValueOf[T]()
	if err == nil {
		value, err = codec.Decode(m.Packet.body())
	}
	if errors.Is(err, state.ErrOtherType) {
		c.process.failf("rank %d has sent a value of another type than %v", m.From, reflect.TypeFor[T]())
	} else if err != nil {
		c.process.failf("the value from rank %d is no %T: %v", m.From, value, err)
	}
	return value, c.status(m, len(m.Packet.body()))
}

// sendTo lends the body.
func (c *Comm) sendTo(to, tag int, t elementType, body []byte) {
	c.checkExpiry()
	if c.checkTag(tag); to != Nobody {
		c.process.send(vnode.ID(c.worldRank(to)), vnode.Set{}, tagMessage, c.header(tag, callRecv, t), body, lent)
	}
}

// header returns that of a message, which is good until the next call.
func (c *Comm) header(tag int, of call, t elementType) []byte {
	return appendHeader(c.process.header[:0], c.context, tag, of, t)
}

func (c *Comm) checkTag(tag int) {
	if tag < 0 || tag > math.MaxInt32 {
		c.process.failf("the tag %d is not from 0 to %d", tag, math.MaxInt32)
	}
}

func (c *Comm) pattern(from, tag int) pattern {
	if c.checkExpiry(); tag != Any {
		c.checkTag(tag)
	}
	if from != Any {
		from = c.worldRank(from)
	}
	return pattern{context: c.context, from: from, tag: tag}
}

func (c *Comm) recv(in call, from, tag int, t elementType, buf []byte) Status {
	if from == Nobody {
		return fromNobody
	}
	return c.copyOut(c.process.receive(in, c.pattern(from, tag)), t, buf)
}

func (c *Comm) copyOut(m arrival, t elementType, buf []byte) Status {
	c.checkType(m, t)
	status := c.status(m, len(m.Packet.body()))
	if c.process.endLoansOf(buf); buffer.Copy(buf, m.Packet.body()) < len(m.Packet.body()) {
		c.process.failf("the message from rank %d with tag %d has %d elements, and the buffer only %d", m.From, status.Tag, status.Count, len(buf)/int(t[1]))
	}
	return status
}

func (c *Comm) checkType(m arrival, t elementType) {
	if sent := m.Packet.elementType(); sent != t {
		c.process.failf("rank %d has sent %v, and this rank receives %v", m.From, sent, t)
	}
}

func (c *Comm) status(m arrival, bodyBytes int) Status {
	status := Status{From: c.rankOf(m.From), Tag: m.Packet.tag(), Count: 1}
	if t := m.Packet.elementType(); t != valueType {
		status.Count = bodyBytes / max(int(t[1]), 1)
	}
	return status
}

// Probe waits for a message that a Recv would match, and leaves it there.
func Probe(c *Comm, from, tag int) Status {
	status, _ := c.probe(from, tag, true)
	return status
}

// Iprobe is Probe without the wait. If there is no message, other ranks get the core first.
func Iprobe(c *Comm, from, tag int) (_ Status, found bool) { return c.probe(from, tag, false) }

func (c *Comm) probe(from, tag int, wait bool) (Status, bool) {
	if from == Nobody {
		return fromNobody, true
	}
	p, want := c.process, c.pattern(from, tag)
	p.in, p.want = callProbe, want
	e, replayed := p.nextOutcome()
	if !replayed {
		q := p.inbox.find(want)
		for ; q == nil && wait; q = p.inbox.find(want) {
			p.await()
		}
		if e.Misses = 1; q != nil {
			e = entry{arrival: arrival{From: q.From, Packet: q.Packet[:headerBytes]}, Index: len(q.Packet.body())}
		}
		p.record(e)
	}
	if e.Misses > 0 && !wait {
		p.pause(true)
		return Status{}, false
	}
	p.checkOutcome(e, want)
	return c.status(e.arrival, e.Index), true
}

// Request is a call that is under way.
type Request struct {
	comm   *Comm
	want   pattern
	of     elementType
	buf    []byte
	claim  *queued
	done   bool
	status Status
	// taken is set once WaitAny has returned it.
	taken bool
}

// Isend is Send. The request is complete at once, and data may be changed.
func Isend[T Element](c *Comm, to, tag int, data []T) *Request {
	Send(c, to, tag, data)
	return &Request{comm: c, done: true, status: Status{c.rank, tag, len(data)}}
}

// Irecv begins a Recv. It takes the first message that no earlier receive matches, and
// buf gets that when the request is completed.
func Irecv[T Element](c *Comm, from, tag int, buf []T) *Request {
	if from == Nobody {
		return &Request{comm: c, done: true, status: fromNobody}
	}
	p, r := c.process, &Request{comm: c, want: c.pattern(from, tag), of: typeOf[T](), buf: bytesOf(buf)}
	if p.requests = append(p.requests, r); !p.replaying {
		p.inbox.post(r)
	}
	return r
}

// Wait completes the request.
func (r *Request) Wait() Status {
	if !r.done {
		complete([]*Request{r}, true)
	}
	return r.status
}

// Test completes the request if its message is there. If not, other ranks get the core first.
func (r *Request) Test() (_ Status, done bool) {
	if !r.done {
		complete([]*Request{r}, false)
	}
	return r.status, r.done
}

// WaitAll completes the requests.
func WaitAll(requests ...*Request) {
	for _, r := range requests {
		r.Wait()
	}
}

// WaitAny completes one of the requests that it has not returned before, and returns its
// index. That is -1 if none is left.
func WaitAny(requests ...*Request) (index int, _ Status) {
	index = slices.IndexFunc(requests, func(r *Request) bool { return r.done && !r.taken })
	if index < 0 && slices.ContainsFunc(requests, func(r *Request) bool { return !r.done }) {
		index = complete(requests, true)
	}
	if index < 0 {
		return -1, Status{}
	}
	requests[index].taken = true
	return index, requests[index].status
}

// complete is an event. It returns the index of the request that has got its message, or -1.
func complete(requests []*Request, wait bool) int {
	first := requests[slices.IndexFunc(requests, func(r *Request) bool { return !r.done })]
	p := first.comm.process
	p.in, p.want = callWait, first.want
	e, replayed := p.nextOutcome()
	if !replayed {
		claimed := func(r *Request) bool { return r.claim != nil }
		i := slices.IndexFunc(requests, claimed)
		for ; i < 0 && wait; i = slices.IndexFunc(requests, claimed) {
			p.await()
		}
		if e.Misses = 1; i >= 0 {
			e = entry{arrival: p.inbox.remove(requests[i].claim), Index: i}
		}
		p.record(e)
	}
	if e.Misses > 0 && !wait {
		p.pause(true)
		return -1
	}
	if e.Index < 0 || e.Index >= len(requests) || requests[e.Index].done {
		p.fail(p.diverged("has waited for other requests, at " + callSite() + ","))
	}
	r := requests[e.Index]
	p.checkOutcome(e, r.want)
	r.done, r.claim, p.requests = true, nil, without(p.requests, slices.Index(p.requests, r))
	r.status = r.comm.copyOut(e.arrival, r.of, r.buf)
	return e.Index
}
