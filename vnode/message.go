package vnode

import (
	"context"
	"fmt"
	"slices"

	"github.com/phx-grid/phx/internal/space/delivery"
)

// AnyTag matches every tag in a receive. Tags themselves are not negative.
const AnyTag = -1

// MaxMessage is the most bytes that one message or one transfer may carry: 1 GiB.
const MaxMessage = delivery.MaxMessage

// Message is what a process receives.
type Message struct {
	// From is the sender's Self, or the ID that it sent as. A sender on the side of a
	// partition that gave way has an address here that counts as gone.
	From ID
	// To is the ID that it was sent to. After a multicast, each ID has a message of its own.
	To  ID
	Tag int
	// Data is the receiver's for good. After a multicast it is read-only.
	Data []byte
	// Moved is the IDs that came with the message, if a transfer sent it.
	Moved Set
	// Whole is the IDs that were given to that transfer, and that Data was made for.
	// Moved is only a part of them if they have gone separate ways with it unread.
	Whole Set
}

// Match selects messages. A field that is not set selects all: nil Tags, or the
// zero Set. One that was computed and came out empty selects none. So to collect
// IDs or tags in a loop that may not run, start from Of() or []int{}.
type Match struct {
	Tags     []int
	From, To Set
}

// Send sends data to whoever holds to, now or later. data may be reused on
// return. An error means that nothing was sent: [ErrGone] if to is the address
// of a process that has gone.
//
// Send blocks while 8 MiB of this process's messages with this tag are unread
// at the receiving process. Other tags and other receivers are not held up, until
// 512 MiB of its messages are unread in all.
func (s *Space) Send(ctx context.Context, to ID, tag int, data []byte) error {
	return s.SendAs(ctx, s.Self(), to, tag, data)
}

// SendAs is Send in the name of an ID that this process holds, or fails with
// [ErrNotHeld]. The order of messages is still that of each process: if from
// moves, its messages from the new holder may overtake those from the old.
func (s *Space) SendAs(ctx context.Context, from, to ID, tag int, data []byte) error {
	return failed("send", s.impl().Send(ctx, uint64(from), uint64(to), tag, data))
}

// Multicast is a Send to each ID of to, made for all or for none. The bytes
// travel once to each process.
func (s *Space) Multicast(ctx context.Context, to Set, tag int, data []byte) error {
	return s.MulticastAs(ctx, s.Self(), to, tag, data)
}

// MulticastAs is Multicast in the name of an ID; see [Space.SendAs].
func (s *Space) MulticastAs(ctx context.Context, from ID, to Set, tag int, data []byte) error {
	return failed("multicast", s.impl().Multicast(ctx, uint64(from), to.spans, tag, data))
}

// Flush waits until every message sent so far has reached the process that
// holds its ID, read or not. So it waits for IDs that nobody holds to be
// assumed. It fails with [ErrUndelivered] if one is given up meanwhile.
func (s *Space) Flush(ctx context.Context) error { return failed("flush", s.impl().Flush(ctx)) }

// Recv waits for the oldest message with the given tag, or [AnyTag], to an ID
// that this process holds or to its Self.
func (s *Space) Recv(ctx context.Context, tag int) (Message, error) {
	return s.RecvMatch(ctx, Match{Tags: []int{tag}})
}

// RecvMatch is Recv for the oldest message that matches.
func (s *Space) RecvMatch(ctx context.Context, match Match) (Message, error) {
	return s.RecvInto(ctx, match, nil)
}

// RecvInto is RecvMatch that puts the data at the start of buf, if it fits into
// len(buf): the message's Data is then that part of buf. Longer data comes in memory of
// its own, as from RecvMatch. A receiver that keeps using one buffer leaves no garbage.
//
// A large message arrives straight in buf, if the call is waiting for it. If a small one overtakes
// it or the call fails, buf has served as scratch space, as an [io.Reader]'s may.
func (s *Space) RecvInto(ctx context.Context, match Match, buf []byte) (msg Message, err error) {
	var d delivery.Delivery
	var m delivery.Match // a literal would be copied, and that stalls the processor
	if m.Tags, m.From, m.To = match.Tags, match.From.spans, match.To.spans; hasNegative(m.Tags) {
		if m.Tags, err = nil, checkTags(m.Tags); err != nil {
			return msg, err
		}
	}
	if err := s.impl().Recv(ctx, &d, &m, buf); err != nil {
		return msg, failed("receive", err)
	}
	msg.set(&d)
	if len(d.Data) <= len(buf) {
		msg.Data = d.Data // with all of buf's capacity
	}
	return msg, nil
}

// TryRecv is RecvMatch without the wait. It reports whether there was a message.
func (s *Space) TryRecv(match Match) (msg Message, ok bool, err error) {
	var d delivery.Delivery
	m := delivery.Match{Tags: match.Tags, From: match.From.spans, To: match.To.spans}
	if hasNegative(m.Tags) {
		if m.Tags, err = nil, checkTags(m.Tags); err != nil {
			return msg, false, err
		}
	}
	if ok, err = s.impl().TryRecv(&d, &m); ok {
		msg.set(&d)
	}
	return msg, ok, failed("receive", err)
}

// hasNegative reports whether the tags of a Match have [AnyTag], or else an error.
func hasNegative(tags []int) bool {
	all := 0
	for _, tag := range tags {
		all |= tag
	}
	return all < 0
}

func checkTags(tags []int) error {
	if lowest := slices.Min(tags); lowest < AnyTag {
		return fmt.Errorf("receive: tag %d is negative", lowest)
	}
	return nil
}

// set fills m in. It clips Data, because a recycled buffer has old bytes beyond it.
func (m *Message) set(d *delivery.Delivery) {
	m.From, m.To, m.Tag, m.Data = ID(d.From), ID(d.To), d.Tag, slices.Clip(d.Data)
	m.Moved, m.Whole = newSet(d.Moved), newSet(d.Whole)
}
