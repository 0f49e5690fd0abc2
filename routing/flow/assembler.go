package flow

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/phx-grid/phx/internal/wire/buffer"
)

// MaxPart is the most bytes in a message's head, and in its body.
const MaxPart = 1<<30 + 1<<24

// A message is its channel, the lengths of its head and body as varints, its
// head and its body. The first three are its prefix.
const maxPrefix = 1 + 2*binary.MaxVarintLen32

// ErrCorrupt reports a stream that is not made of messages.
var ErrCorrupt = errors.New("the flow is corrupt")

func appendPrefix(b []byte, channel uint8, headLen, bodyLen int) []byte {
	b = append(b, channel)
	b = binary.AppendUvarint(b, uint64(headLen))
	return binary.AppendUvarint(b, uint64(bodyLen))
}

// parsePrefix returns size 0 if b ends before the prefix does.
func parsePrefix(b []byte) (headLen, bodyLen, size int, err error) {
	if len(b) >= 3 && b[1]|b[2] < 0x80 { // as for every small message
		return int(b[1]), int(b[2]), 3, nil
	}
	var lengths [2]int
	size = 1
	for i := range lengths {
		v, n := binary.Uvarint(b[size:])
		if n == 0 && len(b) < maxPrefix {
			return 0, 0, 0, nil
		}
		if n <= 0 {
			return 0, 0, 0, fmt.Errorf("%w: a message's length is no number", ErrCorrupt)
		}
		if v > MaxPart {
			return 0, 0, 0, fmt.Errorf("%w: a message announces %d bytes, and the limit is %d", ErrCorrupt, v, MaxPart)
		}
		lengths[i], size = int(v), size+n
	}
	return lengths[0], lengths[1], size, nil
}

// Assembler turns a stream back into messages. It is apart from [Flow] so that
// copying and handling need not hold up sending. The zero value is ready.
type Assembler struct {
	// Pooled has a bit set for each channel whose bodies come from [buffer.Get].
	Pooled uint64

	shortHead [192]byte
	prefix    []byte // the start of one that a chunk cut short

	// The message under way, if inside.
	inside     bool
	channel    uint8
	head, body part
}

// Feed consumes the next bytes of the stream, and calls deliver with each message
// that they complete. head is valid during the call only. body is deliver's for
// good: nil if empty, and otherwise memory of its own, aligned to 8 bytes.
// Neither lies in data, which may be memory that the peer can still write to.
func (a *Assembler) Feed(data []byte, deliver func(channel uint8, head, body []byte)) error {
	for len(data) > 0 {
		if !a.inside {
			prefix, seen := data[:min(len(data), maxPrefix)], len(a.prefix)
			if seen > 0 {
				prefix = append(a.prefix, prefix[:min(len(prefix), maxPrefix-seen)]...)
			}
			headLen, bodyLen, size, err := parsePrefix(prefix)
			if size == 0 {
				a.prefix = append(a.prefix[:0], prefix...)
				return err
			}
			if size < seen { // its start has changed since it was found incomplete
				return fmt.Errorf("%w: a message's prefix has changed", ErrCorrupt)
			}
			a.channel, a.prefix, data = prefix[0], a.prefix[:0], data[size-seen:]
			body := newPart(bodyLen, a.Pooled>>a.channel&1 == 1)
			if headLen <= len(a.shortHead) && len(data)-headLen >= bodyLen { // all of it is here
				body.fill(data[headLen:])
				deliver(a.channel, a.shortHead[:copy(a.shortHead[:headLen], data)], body.bytes)
				data = data[headLen+bodyLen:]
				continue
			}
			a.inside, a.head, a.body = true, newPart(headLen, true), body
		}
		data = a.body.fill(a.head.fill(data))
		if a.head.whole() && a.body.whole() {
			head, body := a.head.bytes, a.body.bytes
			a.inside, a.head, a.body = false, part{}, part{}
			deliver(a.channel, head, body)
			buffer.Put(head)
		}
	}
	return nil
}

// A part of up to trustedBytes is allocated when it is announced. A larger one
// must first bring earnestBytes, so that a few stray bytes cannot cost a gigabyte.
const (
	trustedBytes = 16 << 20
	earnestBytes = 1 << 20
)

// part is a head or a body, and the size that it will have.
type part struct {
	bytes []byte
	size  int
}

func newPart(size int, pooled bool) part {
	// Go packs smaller allocations together, without alignment.
	const tiny = 16
	switch {
	case size == 0:
		return part{}
	case size > trustedBytes:
		return part{make([]byte, 0, earnestBytes), size}
	case pooled:
		return part{buffer.Get(size)[:0], size}
	}
	return part{make([]byte, max(size, tiny))[:0:size], size}
}

func (p *part) whole() bool { return len(p.bytes) == p.size }

func (p *part) fill(data []byte) (rest []byte) {
	n := min(p.size-len(p.bytes), len(data))
	if len(p.bytes)+n > cap(p.bytes) {
		p.bytes = append(make([]byte, 0, p.size), p.bytes...)
	}
	have := len(p.bytes)
	p.bytes = p.bytes[:have+n]
	buffer.Copy(p.bytes[have:], data)
	return data[n:]
}
