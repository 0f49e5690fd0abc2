package cellexec

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/job"
	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/vnode"
)

// receiptDelay is how long receipts wait for more to share their frame.
const receiptDelay = 5 * time.Millisecond

// process is a driver's or a worker's end of a generation's space.
type process struct {
	*delivery.Process
	receiptsDue time.Time
}

// news returns what has happened in the space, and sees to the receipts.
func (p *process) news(a *job.Env) delivery.News {
	if !p.receiptsDue.IsZero() && a.Passed(p.receiptsDue) {
		p.receiptsDue = time.Time{}
		p.SendReceipts()
	}
	news := p.News()
	if news.Receipts && p.receiptsDue.IsZero() {
		p.receiptsDue = a.Now().Add(receiptDelay)
		a.WakeBy(p.receiptsDue)
	}
	return news
}

// receive takes a frame of the space, and distrusts the sender of a bad one.
func (p *process) receive(f job.Frame) {
	if p.Receive(f.From, f.Payload, f.Body) != nil {
		p.lose(f.From)
	}
}

func (p *process) lose(at ownership.Endpoint) {
	p.Lost(func(other ownership.Endpoint) bool { return other == at })
}

func (p *process) loseNode(node peer.ID) {
	p.Lost(func(at ownership.Endpoint) bool { return at.Node == node })
}

// outbox queues messages until the space has credit for them.
type outbox struct {
	queue []packet
	bytes int64
}

type packet struct {
	to          interval.Set
	tag         int
	label, data []byte
}

func (p packet) size() int64 { return int64(len(p.label)+len(p.data)) + letterSize }

func (b *outbox) empty() bool { return len(b.queue) == 0 }

func (b *outbox) add(p packet) {
	b.queue = append(b.queue, p)
	b.bytes += p.size()
}

func (b *outbox) addEnvelope(tag int, e envelope) {
	b.add(packet{e.destinations(), tag, e.label(), e.data})
}

// addFor queues data for the process with the given address.
func (b *outbox) addFor(self uint64, tag int, data []byte) {
	b.add(packet{to: interval.Range(self, self+1), tag: tag, data: data})
}

// drop discards the packets with any of the tags.
func (b *outbox) drop(tags []int) {
	b.queue = slices.DeleteFunc(b.queue, func(p packet) bool {
		if slices.Contains(tags, p.tag) {
			b.bytes -= p.size()
		}
		return slices.Contains(tags, p.tag)
	})
}

// flush sends what it can, and reports whether that was anything. What is for a
// process that has gone is dropped, since the generation is about to end.
func (b *outbox) flush(proc *process) (sent bool) {
	for !b.empty() {
		room, err := proc.HasRoom(proc.Self(), b.queue[0].to, b.queue[0].tag)
		if err == nil && !room {
			break
		}
		p := job.Dequeue(&b.queue)
		b.bytes, sent = b.bytes-p.size(), true
		if err == nil {
			proc.SendLabelled(proc.Self(), p.to, p.tag, p.label, p.data)
		}
	}
	return sent
}

func setOf(ids ...vnode.ID) interval.Set {
	spans := make([]interval.Span, len(ids))
	for i, id := range ids {
		spans[i] = interval.Span{Lo: uint64(id), Hi: uint64(id) + 1}
	}
	return interval.Collect(spans)
}
