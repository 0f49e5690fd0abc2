package qsort

import (
	"bytes"
	"slices"

	"github.com/phx-grid/phx/apps/internal/offheap"
)

// mergeBytes is how much of a merge's output is gathered before it goes to the tape.
const mergeBytes = 32 << 10

// sortedRun is the rest of a run that is being merged, and its first line's length and key.
type sortedRun struct {
	text []byte
	line int // with the newline
	key  []byte
}

// skip drops so many bytes of whole lines.
func (r *sortedRun) skip(c *collation, length int) {
	if r.text = r.text[length:]; len(r.text) > 0 {
		r.line = bytes.IndexByte(r.text, '\n') + 1
		r.key = c.appendKey(r.key[:0], r.text[:r.line-1])
	}
}

// repeats returns the bytes of the first line and of the same lines right after it.
// Most merges are of very short lines, which have few different values.
func (r *sortedRun) repeats() int {
	return (commonPrefix(r.text, r.text[r.line:])/r.line + 1) * r.line
}

// merge appends the lines of sorted runs to out, in order. The runs are those of the
// input in turn, and end at the given offsets. It counts the duplicates that it leaves out.
func merge(c *collation, text []byte, ends []int, out *offheap.Tape) (duplicates int64, err error) {
	runs, start := make([]*sortedRun, len(ends)), 0
	for i, end := range ends {
		runs[i], start = &sortedRun{text: text[start:end]}, end
		runs[i].skip(c, 0)
	}
	sign := 1
	if c.backwards {
		sign = -1
	}
	var merged, lastKey []byte
	for first := true; len(runs) > 0 && err == nil; first = false {
		r := slices.MinFunc(runs, func(a, b *sortedRun) int { return sign * bytes.Compare(a.key, b.key) }) // the first of equals
		length := r.repeats()
		switch {
		case !c.order.Unique:
			merged = append(merged, r.text[:length]...)
		case !first && bytes.Equal(r.key, lastKey):
			duplicates++
		default:
			merged, lastKey = append(merged, r.text[:length]...), append(lastKey[:0], r.key...)
		}
		if r.skip(c, length); len(r.text) == 0 {
			runs = slices.DeleteFunc(runs, func(other *sortedRun) bool { return other == r })
		}
		if len(merged) >= mergeBytes || len(runs) == 0 {
			merged, err = merged[:0], out.Append(merged)
		}
	}
	return duplicates, err
}
