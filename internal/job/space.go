package job

import (
	"slices"
	"time"

	"github.com/phx-grid/phx/internal/space/delivery"
	"github.com/phx-grid/phx/internal/space/interval"
	"github.com/phx-grid/phx/internal/space/ownership"
)

// MessageOverhead is about the memory that a queued message takes beside its data.
const MessageOverhead = 96

// Process is a driver's or a worker's end of a generation's space.
type Process struct {
	*delivery.Process
	receiptsDue time.Time
}

// Poll returns what has happened in the space, and sends the receipts that are due.
func (p *Process) Poll(env *Env) delivery.News {
	if !p.receiptsDue.IsZero() && env.Due(p.receiptsDue) {
		p.receiptsDue = time.Time{}
		p.SendReceipts()
	}
	news := p.News()
	if news.Receipts && p.receiptsDue.IsZero() {
		p.receiptsDue = env.Now().Add(delivery.ReceiptDelay)
		env.WakeBy(p.receiptsDue)
	}
	return news
}

// ReceiveFrame takes a frame of [KindSpace]. The sender of a malformed one counts as failed.
func (p *Process) ReceiveFrame(f *Frame) {
	if p.Receive(&f.From, f.Payload, f.Body) != nil {
		p.Lose(f.From)
	}
}

// Lose tells the space that the process at an endpoint has failed.
func (p *Process) Lose(at ownership.Endpoint) {
	p.Lost(func(other ownership.Endpoint) bool { return other == at })
}

// Outbox queues messages until the space has credit for them.
type Outbox struct {
	Queue []Packet
	Bytes int64
}

// Packet is a message in an [Outbox].
type Packet struct {
	To          interval.Set
	Tag         int
	Label, Data []byte
}

// Size returns about the memory that the packet takes.
func (p Packet) Size() int64 { return int64(len(p.Label)+len(p.Data)) + MessageOverhead }

// Empty reports whether everything has been sent.
func (b *Outbox) Empty() bool { return len(b.Queue) == 0 }

// Add queues a packet.
func (b *Outbox) Add(p Packet) { b.Queue, b.Bytes = append(b.Queue, p), b.Bytes+p.Size() }

// AddFor queues data for the process with the given address.
func (b *Outbox) AddFor(address uint64, tag int, data []byte) {
	b.Add(Packet{To: interval.Range(address, address+1), Tag: tag, Data: data})
}

// Drop discards the packets that have any of the tags.
func (b *Outbox) Drop(tags []int) {
	b.Queue = slices.DeleteFunc(b.Queue, func(p Packet) bool {
		if slices.Contains(tags, p.Tag) {
			b.Bytes -= p.Size()
		}
		return slices.Contains(tags, p.Tag)
	})
}

// Flush sends what there is credit for, and reports whether that was anything.
func (b *Outbox) Flush(space *Process) (sent bool) {
	for !b.Empty() && space.TrySendPacket(b.Queue[0]) {
		b.Bytes, sent = b.Bytes-Dequeue(&b.Queue).Size(), true
	}
	return sent
}

// TrySendPacket sends a packet, or reports false if it must wait for credit. One for a
// process that has gone is dropped, since it is of no use or the generation is about to end.
func (p *Process) TrySendPacket(packet Packet) bool {
	room, err := p.HasRoom(p.Self(), packet.To, packet.Tag)
	if room {
		p.Send(p.Self(), packet.To, packet.Tag, packet.Label, packet.Data)
	}
	return room || err != nil
}
