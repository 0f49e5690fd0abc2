package qsort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/phx-grid/phx/vnode"
)

const (
	// With samplesPerCell, a cell's size has a standard deviation of 9%.
	samplesPerCell = 128
	// The sample's keys take at most 1/sampleDivisor of the input, within these
	// bounds, and one of them at most 1/fewestSamples of that. Equal keys in a row
	// count once.
	sampleDivisor  = 32
	minSampleBytes = 1 << 20
	maxSampleBytes = 64 << 20
	fewestSamples  = 16
)

// pivot is a line's key and position. The position sets equal lines apart, so that
// they too are spread over the cells. A line goes to the first pivot not below it.
type pivot struct {
	key []byte
	at  int64
}

// noPosition is the position of a pivot that is no line, because its key was cut short.
const noPosition = math.MaxInt64

// position orders the bytes of the input by their cell and their offset in it.
func position(id vnode.ID, offset int64) int64 { return int64(id)<<46 + offset }

func (p pivot) compare(q pivot) int {
	if order := bytes.Compare(p.key, q.key); order != 0 {
		return order
	}
	return cmp.Compare(p.at, q.at)
}

// quantiles returns what divides a sorted sample into so many equal parts.
func quantiles[T uint64 | pivot](sorted []T, parts int) (q []T) {
	for i := 1; i < parts && len(sorted) > 0; i++ {
		q = append(q, sorted[int64(i)*int64(len(sorted))/int64(parts)])
	}
	return q
}

// encodePivots writes a key and a position for each. A key that is the same as the
// one before is left empty, which no other key but the first can be.
func encodePivots(pivots []pivot) (data []byte) {
	for i, p := range pivots {
		if i > 0 && bytes.Equal(p.key, pivots[i-1].key) {
			p.key = nil
		}
		data = appendField(appendField(data, p.key), binary.LittleEndian.AppendUint64(nil, uint64(p.at)))
	}
	return data
}

func decodePivots(data []byte) (pivots []pivot, err error) {
	var key []byte
	fields, err := cutFields(data)
	for pair := range slices.Chunk(fields, 2) {
		if len(pair) != 2 || len(pair[1]) != 8 {
			return nil, errMalformed
		}
		if len(pair[0]) > 0 {
			key = pair[0]
		}
		pivots = append(pivots, pivot{key, int64(binary.LittleEndian.Uint64(pair[1]))})
	}
	return pivots, err
}

// sampler cuts the input into equal strides, and takes the line at a random byte of
// each. So the pivots divide the bytes evenly, whatever the lines' lengths.
type sampler struct {
	layout
	stride, budget int64
	// next is the stride to sample, and step the number of strides to the one after.
	next, step int64
	taken      []pivot
	bytes      int64
	// long is the first overlong key. It is kept whole, outside the budget, so that an
	// input of equal, very long lines is still spread over the cells.
	long []byte
}

func newSampler(l layout) *sampler {
	return &sampler{
		layout: l, step: 1, stride: max(l.Size/int64(l.cells()*samplesPerCell), 1),
		budget: min(max(l.Size/sampleDivisor, minSampleBytes), maxSampleBytes),
	}
}

// observe takes the next whole lines, which begin at this offset and position.
func (s *sampler) observe(block []byte, offset, at int64) {
	var p pivot
	for end := 0; ; {
		hit := s.next*s.stride + int64(mix(uint64(s.next))%uint64(s.stride)) - offset
		if hit >= int64(len(block)) {
			return
		}
		if hit >= int64(end) { // or else it is the same line again
			start := bytes.LastIndexByte(block[:hit], '\n') + 1
			line, _, _ := bytes.Cut(block[start:], newline)
			p, end = s.shorten(pivot{s.appendKey(nil, line), at + int64(start)}), start+len(line)+1
		}
		for s.add(p); s.bytes > s.budget; {
			s.thin()
		}
		s.next = int64(len(s.taken)) * s.step
	}
}

func (s *sampler) longestKey() int { return int(s.budget / fewestSamples) }

// shorten cuts a key that would take too much of the budget.
func (s *sampler) shorten(p pivot) pivot {
	switch {
	case len(p.key) <= s.longestKey():
		return p
	case s.long == nil && len(p.key) <= maxSampleBytes:
		s.long = p.key
	case !bytes.Equal(p.key, s.long):
		return pivot{bytes.Clone(p.key[:s.longestKey()]), noPosition}
	}
	return pivot{s.long, p.at}
}

// add takes a sample. One with the key of the last shares its memory.
func (s *sampler) add(p pivot) {
	if n := len(s.taken); n > 0 && bytes.Equal(s.taken[n-1].key, p.key) {
		p.key = s.taken[n-1].key
	} else if len(p.key) <= s.longestKey() {
		s.bytes += int64(len(p.key))
	}
	s.taken = append(s.taken, p)
}

// thin drops every other sample, of those taken and those to come.
func (s *sampler) thin() {
	taken := s.taken
	s.taken, s.bytes, s.step = nil, 0, 2*s.step
	for i := 0; i < len(taken); i += 2 {
		s.add(taken[i])
	}
}

// pivots returns at most one fewer than there are cells, in order.
func (s *sampler) pivots() []pivot {
	slices.SortFunc(s.taken, pivot.compare)
	return slices.CompactFunc(quantiles(s.taken, s.cells()), func(p, q pivot) bool { return p.compare(q) == 0 })
}
