package overlay

import "github.com/phx-grid/phx/internal/peer"

const (
	// MaxDatagram is the most bytes in a datagram.
	MaxDatagram = 1 << 20
	// inquiryMark begins the datagrams of [Overlay.SendInquiry], and no others.
	inquiryMark = 0
)

// HandleDatagram sets the handler of datagrams, before Start. Its calls may
// overlap. It must not block, and data is valid during the call only.
func (o *Overlay) HandleDatagram(h func(from peer.ID, data []byte)) { o.onDatagram = h }

// SendDatagram sends data to another node outside its flow, ahead of any queued
// messages, and even if the node was given up. It is lost if there is no route or
// no room, or if it exceeds [MaxDatagram]. data is kept, and must not change.
func (o *Overlay) SendDatagram(to peer.ID, data []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(data) <= MaxDatagram {
		o.nextHop(to).sendUrgent(transit{kind: frameDatagram, envelope: envelope{from: o.id, to: to}, contents: data})
	}
}

// HandleInquiry is [Overlay.HandleDatagram] for inquiries.
func (o *Overlay) HandleInquiry(h func(from peer.ID, data []byte)) { o.onInquiry = h }

// SendInquiry sends less than [MaxDatagram] bytes as a datagram. So it is no
// traffic: it opens no link and keeps none open, and neither full flows nor a
// handler that is stuck hold it up.
func (o *Overlay) SendInquiry(to peer.ID, data []byte) {
	o.SendDatagram(to, append([]byte{inquiryMark}, data...))
}

func (o *Overlay) receiveDatagram(from peer.ID, data []byte) {
	handle := o.onDatagram
	if len(data) > 0 && data[0] == inquiryMark {
		handle, data = o.onInquiry, data[1:]
	}
	if handle != nil {
		handle(from, data)
	}
}
