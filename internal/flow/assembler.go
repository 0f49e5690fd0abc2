package flow

import (
	"encoding/binary"
	"errors"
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
	var lengths [2]int
	size = 1
	for i := range lengths {
		v, n := binary.Uvarint(b[size:])
		if n == 0 && len(b) < maxPrefix {
			return 0, 0, 0, nil
		}
		if n <= 0 || v > MaxPart {
			return 0, 0, 0, ErrCorrupt
		}
		lengths[i], size = int(v), size+n
	}
	return lengths[0], lengths[1], size, nil
}

// Assembler turns a stream back into messages. It is apart from [Flow] so that
// copying and handling need not hold up sending. The zero value is ready.
type Assembler struct {
	prefix []byte // the start of one that a chunk cut short

	// The message under way, if inside. head and body fill their capacities.
	inside     bool
	channel    uint8
	head, body []byte
}

// Feed consumes the next bytes of the stream, and calls deliver with each message
// that they complete. head is valid during the call only. body is deliver's for
// good: nil if empty, and otherwise an allocation of its own, aligned to 8 bytes.
func (a *Assembler) Feed(data []byte, deliver func(channel uint8, head, body []byte)) error {
	for len(data) > 0 {
		if !a.inside {
			seen := len(a.prefix)
			a.prefix = append(a.prefix, data[:min(len(data), maxPrefix-seen)]...)
			headLen, bodyLen, size, err := parsePrefix(a.prefix)
			if size == 0 {
				return err
			}
			a.channel, a.prefix, data = a.prefix[0], a.prefix[:0], data[size-seen:]
			a.inside, a.body = true, newBody(bodyLen)
			if len(data)-headLen >= bodyLen { // whole, so the head needs no copy
				a.head, data = data[:headLen:headLen], data[headLen:]
			} else {
				a.head = make([]byte, 0, headLen)
			}
		}
		a.head, data = fill(a.head, data)
		a.body, data = fill(a.body, data)
		if len(a.head) == cap(a.head) && len(a.body) == cap(a.body) {
			head, body := a.head, a.body
			a.inside, a.head, a.body = false, nil, nil
			deliver(a.channel, head, body)
		}
	}
	return nil
}

func newBody(size int) []byte {
	if size == 0 {
		return nil
	}
	// Go packs smaller allocations together, without alignment.
	const tiny = 16
	return make([]byte, max(size, tiny))[:0:size]
}

func fill(part, data []byte) (filled, rest []byte) {
	n := min(cap(part)-len(part), len(data))
	return append(part, data[:n]...), data[n:]
}
