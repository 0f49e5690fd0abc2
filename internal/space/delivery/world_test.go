package delivery

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// worldIDs is the IDs of a simulated space: few, so that they collide.
const worldIDs = 6

// world runs processes over channels that keep their order and nothing else,
// and checks each delivery against what was sent.
type world struct {
	t      *testing.T
	rng    *rand.Rand
	limits Limits
	procs  []*simProcess // by port
	links  []*channel

	sent     map[stream][]uint64 // the serials of its unread messages
	serial   uint64
	senders  map[uint64]*simProcess // of messages, by serial
	moves    []move
	diary    []sight
	replaced bool // a mail holder brings states for IDs that may be held by now
	crashes  int
	severed  bool
	// forked is set once a live process has been failed, and may go on as a side of its own.
	forked bool
	// firstOfSide is the lowest port on the side that a mail holder has brought messages to.
	firstOfSide uint64
	received    int
}

// stream goes by the sender's port, since two sides can give out one address.
type stream struct{ from, to uint64 }

type simProcess struct {
	*Process     // nil until it is welcomed
	at, contact  ownership.Endpoint
	backlog      []func()
	callers      []*simProcess // whose frames are in the backlog
	dead         bool
	isMailHolder bool
	kept         *HeldMail
	events       []Event
	transfers    []*Transfer
	lastID       uint64            // that it has sent to
	latest       map[stream]uint64 // the serial last read
}

func (p *simProcess) usable() bool {
	return p.Process != nil && !p.dead && !p.isMailHolder && p.Err() == nil
}

type channel struct {
	from, to *simProcess
	queue    []func()
	// slow channels are seldom served, so that others overtake them by far.
	slow bool
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{
		t: t, rng: rand.New(rand.NewPCG(seed, 0)),
		limits: Limits{Credit: 16 * overhead, Total: 1 << 20, FirstWindow: 2 * overhead},
		sent:   map[stream][]uint64{}, senders: map[uint64]*simProcess{},
	}
	p := w.add()
	p.Process = Found(ownership.Member{Endpoint: p.at}, w.limits, w.sender(p))
	return w
}

func (w *world) add() *simProcess {
	p := &simProcess{at: ownership.Endpoint{Port: uint64(len(w.procs))}, latest: map[stream]uint64{}}
	w.procs = append(w.procs, p)
	return p
}

func (w *world) push(from, to *simProcess, deliver func()) {
	i := slices.IndexFunc(w.links, func(c *channel) bool { return c.from == from && c.to == to })
	if i < 0 {
		i, w.links = len(w.links), append(w.links, &channel{from: from, to: to, slow: w.rng.IntN(5) == 0})
	}
	w.links[i].queue = append(w.links[i].queue, deliver)
}

// whenIn runs f once p is in the space.
func (w *world) whenIn(p *simProcess, f func()) {
	switch {
	case p.dead:
	case p.Process == nil:
		p.backlog = append(p.backlog, f)
	default:
		f()
		w.step(p)
	}
}

func (w *world) sender(from *simProcess) Sender {
	return func(at ownership.Endpoint, head, body []byte) {
		to, head := w.procs[at.Port], bytes.Clone(head)
		w.push(from, to, func() {
			if to.dead {
				w.tellGone(to, from)
			} else if to.Process == nil {
				to.callers = append(to.callers, from)
			}
			w.whenIn(to, func() {
				if err := to.Receive(from.at, head, body); err != nil {
					w.t.Fatal(err)
				}
			})
		})
	}
}

// tellGone has p hear of a death, behind the frames that the dead had sent.
func (w *world) tellGone(dead, p *simProcess) {
	w.push(dead, p, func() {
		if p.Process == nil && p.contact == dead.at && !p.dead {
			w.end(p)
		}
		w.whenIn(p, func() { p.Lost(func(at ownership.Endpoint) bool { return at == dead.at }) })
	})
}

// end closes p's port. Only those whose frames it never got to are told: the
// others learn by sending.
func (w *world) end(p *simProcess) {
	p.dead = true
	for _, other := range w.procs {
		if other.Process == nil && other.contact == p.at || p.Process == nil && slices.Contains(p.callers, other) {
			w.tellGone(p, other)
		}
	}
}

// crash ends p's node, which all hear of, and loses the last frames that it sent.
func (w *world) crash(p *simProcess) {
	p.dead = true
	for _, other := range w.procs {
		w.cut(p, other)
	}
}

// sever ends the flow between two processes, which then get a new one.
func (w *world) sever(p, q *simProcess) {
	w.severed, w.forked = true, true
	w.cut(p, q)
	w.cut(q, p)
}

func (w *world) cut(from, to *simProcess) {
	w.crashes++
	for _, c := range w.links {
		if c.from == from && c.to == to {
			c.queue = c.queue[:w.rng.IntN(len(c.queue)+1)]
		}
	}
	w.tellGone(from, to)
}

// step does for p what package space does after each call.
func (w *world) step(p *simProcess) {
	news := p.News()
	p.events = append(p.events, news.Events...)
	for _, e := range news.Events {
		if e.Kind == Failed || e.Kind == Undelivered {
			w.diary = append(w.diary, sight{ids: e.IDs, loss: true})
		}
		w.forked = w.forked || e.Kind == Failed && !w.procs[e.Process.Port].dead
	}
	for _, a := range news.Admitted {
		joiner := w.procs[a.Joiner.Port]
		w.push(p, joiner, func() { w.welcome(joiner, a.Snapshot) })
	}
	if ended, err := p.Ended(); ended && !p.dead {
		if err != nil && (w.crashes == 0 || !errors.Is(err, ErrEvicted) && !errors.Is(err, ErrUndelivered)) {
			w.t.Fatalf("process %d ended with: %v", p.at.Port, err)
		}
		if err != nil {
			w.sawEnd()
		}
		w.end(p)
	}
}

func (w *world) welcome(p *simProcess, snapshot []byte) {
	if p.dead {
		return
	}
	var err error
	if p.Process, err = Join(snapshot, w.limits, w.sender(p), p.kept); err != nil {
		w.t.Fatal(err)
	}
	w.step(p)
	for _, f := range p.backlog {
		w.whenIn(p, f)
	}
}

func (w *world) join(contact *simProcess) *simProcess {
	p := w.add()
	p.contact = contact.at
	w.push(p, contact, func() {
		if contact.dead {
			w.tellGone(contact, p)
		}
		w.whenIn(contact, func() { contact.Admit(ownership.Member{Endpoint: p.at, MailHolder: p.isMailHolder}) })
	})
	return p
}

// deliver passes on one frame, and reports whether any was waiting.
func (w *world) deliver() bool {
	var busy []*channel
	for _, c := range w.links {
		if len(c.queue) > 0 {
			busy = append(busy, c)
		}
	}
	if len(busy) == 0 {
		return false
	}
	if c := pick(w.rng, busy); !c.slow || w.rng.IntN(10) == 0 {
		next := c.queue[0]
		c.queue = c.queue[1:]
		next()
	}
	return true
}

func (w *world) settle() {
	for range 1_000_000 {
		if !w.deliver() {
			return
		}
	}
	w.t.Fatal("the frames never stop")
}

func pick[T any](rng *rand.Rand, from []T) T { return from[rng.IntN(len(from))] }

func (w *world) usable() (procs []*simProcess) {
	for _, p := range w.procs {
		if p.usable() {
			procs = append(procs, p)
		}
	}
	return procs
}

func (w *world) someIDs() interval.Set {
	var spans []interval.Span
	for range 1 + w.rng.IntN(2) {
		lo := w.rng.Uint64N(worldIDs)
		spans = append(spans, interval.Span{Lo: lo, Hi: min(lo+1+w.rng.Uint64N(3), worldIDs)})
	}
	return interval.Collect(spans)
}

func (w *world) label() []byte {
	w.serial++
	return binary.LittleEndian.AppendUint64(nil, w.serial)
}

// send sends under tag 0, if there is room.
func (w *world) send(p *simProcess, ids interval.Set) bool {
	room, _ := p.HasRoom(p.Self(), ids, 0)
	data := w.label()
	switch {
	case ids.Len() == 1 && p.SendOnTrack(p.Self(), ids[0].Lo, 0, data):
		if !room {
			w.t.Fatalf("a message for %v went by the track, and has no room", ids)
		}
	case !room:
		return false
	case ids.Len() == 1:
		p.SendOne(p.Self(), ids[0].Lo, 0, data)
	default:
		p.Send(p.Self(), ids, 0, data)
	}
	w.senders[w.serial] = p
	for _, sp := range ids {
		for id := sp.Lo; id < sp.Hi; id++ {
			w.sent[stream{p.at.Port, id}] = append(w.sent[stream{p.at.Port, id}], w.serial)
		}
	}
	w.step(p)
	return true
}

// recv takes a message and checks it, and reports whether there was one.
func (w *world) recv(p *simProcess, match Match) bool {
	d, ok := p.Recv(match)
	if !ok {
		return false
	}
	defer w.step(p)
	serial := binary.LittleEndian.Uint64(d.Data)
	if !d.Moved.Empty() {
		w.sawState(p, serial, d)
		return true
	}
	w.diary = append(w.diary, sight{ids: interval.Range(d.To, d.To+1)})
	if d.To != p.Self() && !p.Held().Contains(d.To) {
		w.t.Fatalf("a message for %d went to a process that holds %v", d.To, p.Held())
	}
	s := stream{w.senders[serial].at.Port, d.To}
	i := slices.Index(w.sent[s], serial)
	fromOK := d.From == w.senders[serial].Self()
	if s.from < w.firstOfSide { // its address may be another process's here
		fromOK = !p.Table().Departed(interval.Set{only(d.From)}).Empty() && d.From > ownership.Base+p.log.MaxIndex()
	}
	if !fromOK || i < 0 || i > 0 && w.crashes == 0 {
		w.t.Fatalf("stream %v: got message %d, and the unread are %v", s, serial, w.sent[s])
	}
	if !w.severed {
		w.sent[s] = w.sent[s][i+1:]
	} else if w.sent[s] = slices.Delete(w.sent[s], i, i+1); serial < p.latest[s] { // each side reads at its own pace
		w.t.Fatalf("stream %v: got message %d after %d", s, serial, p.latest[s])
	}
	p.latest[s] = serial
	w.received++
	return true
}

func (w *world) checkOneHolder() {
	procs := w.usable()
	for i, p := range procs {
		for _, q := range procs[:i] {
			if p.Held().Overlaps(q.Held()) && (w.crashes == 0 || p.counts(q) && q.counts(p)) {
				w.t.Fatalf("IDs %v have two holders", p.Held().Intersect(q.Held()))
			}
		}
	}
}

// counts reports whether p takes q to be on its side.
func (p *simProcess) counts(q *simProcess) bool {
	return p.Table().Member(q.Self()) != nil && p.log.Accepts(q.Self(), q.at)
}

// history returns the events that every process must see in the same order.
func (p *simProcess) history() (events []string) {
	for _, e := range p.events {
		if e.Kind != Undelivered {
			events = append(events, fmt.Sprint(e.Kind, e.Process.Self, e.IDs))
		}
	}
	return events
}
