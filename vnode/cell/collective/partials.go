package collective

import (
	"encoding/binary"
	"slices"
)

// A partial is the combined data of the ranks from lo up to, but without, hi. Those are
// a rank of the binomial tree and the subtrees of its first children.
//
// It is encoded as a head and then the data. A list of partials is in the order of their ranks.

// head has lo and hi in 2 bytes each, and the data's length in 4.
type head uint64

const headBytes = 8

func newHead(lo, hi, length int) head { return head(lo) | head(hi)<<16 | head(length)<<32 }

func headOf(list []byte) head { return head(binary.LittleEndian.Uint64(list)) }

func (h head) lo() int { return int(uint16(h)) }
func (h head) hi() int { return int(uint16(h >> 16)) }

// bytes returns the length of the whole partial.
func (h head) bytes() uint64 { return headBytes + uint64(h>>32) }

func appendPartial(list []byte, lo, hi int, data []byte) []byte {
	return append(binary.LittleEndian.AppendUint64(list, uint64(newHead(lo, hi, len(data)))), data...)
}

// joins reports whether the binomial tree over size ranks combines two neighbouring partials.
func joins(left, right head, size int) bool {
	width := left.hi() - left.lo()
	return left.hi() == right.lo() && left.lo()&width == 0 && right.hi() == min(left.hi()+width, size)
}

// mergePartials appends two lists to out as one, and combines all that it can. op must
// leave its result in the place of its left argument.
func mergePartials(out, a, b []byte, size int, op Op) ([]byte, error) {
	out = slices.Grow(out, len(a)+len(b))
	starts := make([]int, 0, 16) // of the last partials in out, as far back as their ranks leave no gap
	for len(a)+len(b) > 0 {
		if len(a) < headBytes || len(b) >= headBytes && headOf(b).lo() < headOf(a).lo() {
			a, b = b, a
		}
		if len(a) < headBytes || uint64(len(a)) < headOf(a).bytes() {
			return nil, errPacket
		}
		right := a[:headOf(a).bytes()]
		a = a[len(right):]
		// The new partial begins at start. Each one that it joins is overwritten by the result.
		start := len(out)
		for ; len(starts) > 0; starts = starts[:len(starts)-1] {
			at := starts[len(starts)-1]
			l, r := headOf(out[at:]), headOf(right)
			if !joins(l, r, size) {
				if l.hi() != r.lo() {
					starts = starts[:0]
				}
				break
			}
			data, err := op(out[at+headBytes:start], right[headBytes:])
			if err != nil {
				return nil, err
			}
			start, out = at, out[:at+headBytes+len(data)]
			binary.LittleEndian.PutUint64(out[at:], uint64(newHead(l.lo(), r.hi(), len(data))))
			right = out[at:]
		}
		if starts = append(starts, start); start == len(out) {
			out = append(out, right...)
		}
	}
	return out, nil
}
