package qsort

import (
	"bytes"
	"errors"
	"slices"

	"github.com/phx-grid/phx/apps/internal/offheap"
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// bucket is a cell. It begins with a part of the input, and ends with a part of
// the output. Its ID is the position of both parts.
type bucket struct {
	layout
	id        vnode.ID
	scratches scratchPool
	progress

	// output has the pieces as they came, until it is sorted.
	input, output offheap.Tape
	pieces        []span
}

// progress is how far a bucket has come.
type progress struct {
	Split, Sorted bool
	Drained       int64 // bytes
	Duplicates    int64 // that the split left out
}

// span is where a bucket has the piece of one sender.
type span struct{ From, Start, End int64 }

func (b *bucket) Handle(ctx cell.Context, msg cell.Message) error {
	s := b.scratches.get()
	defer b.scratches.put(s)

	switch msg.Tag {
	case tagLines:
		err := b.input.Append(msg.Data)
		if err == nil && !bytes.HasSuffix(msg.Data, newline) {
			err = b.input.Append(newline)
		}
		return err
	case tagGenerate:
		keys := s.generate(b.layout, b.id)
		ctx.Send(cell.Driver, tagGenerate, encode(summarize(keys)))
		return b.input.Append(cell.Bytes(keys))
	case tagSplit:
		return b.split(ctx, s, msg.Data)
	case tagPiece:
		start := int64(b.output.Len())
		if b.pieces = append(b.pieces, span{int64(msg.From), start, start + int64(len(msg.Data))}); len(b.pieces) == b.cells() {
			ctx.Send(b.id, tagSort, nil) // a message of its own, so that it can wait its turn
		}
		return b.output.Append(msg.Data)
	case tagSort:
		return b.sort(ctx, s)
	case tagBlock:
		return b.drain(ctx)
	}
	return unexpected(msg)
}

func (b *bucket) split(ctx cell.Context, s *scratch, encoded []byte) error {
	s.text = b.input.AppendTo(s.text[:0], 0, b.input.Len())
	var pieces [][]byte
	if b.Keys {
		pieces = s.splitKeys(cell.View[uint64](encoded))
	} else {
		pivots, err := decodePivots(encoded)
		if err != nil {
			return err
		}
		pieces, b.Duplicates = s.splitLines(b.layout, pivots, position(b.id, 0))
	}
	// Even an empty piece is sent, so that each cell knows when it has them all.
	pieces = append(pieces, make([][]byte, b.cells()-len(pieces))...)
	if b.backwards {
		slices.Reverse(pieces)
	}
	for i, piece := range pieces {
		cell.Give(ctx, vnode.ID(i), tagPiece, piece)
	}
	b.Split = true
	return b.input.Free()
}

func (b *bucket) sort(ctx cell.Context, s *scratch) (err error) {
	// By sender, the pieces are in the order of the input, whichever came first.
	slices.SortFunc(b.pieces, func(p, q span) int { return int(p.From - q.From) })
	s.text = slices.Grow(s.text[:0], b.output.Len())
	for _, p := range b.pieces {
		s.text = b.output.AppendTo(s.text, int(p.Start), int(p.End))
	}
	b.output.Rewind()
	var sum summary
	if b.Keys {
		keys := s.sortKeys()
		sum, err = summarize(keys), b.output.Append(cell.Bytes(keys))
	} else {
		sum, err = s.sortLines(b.layout, &b.output)
		sum.Duplicates += b.Duplicates
	}
	ctx.Send(cell.Driver, tagSort, encode(sum))
	b.pieces, b.Sorted = nil, true
	return err
}

func (b *bucket) drain(ctx cell.Context) error {
	end := min(int(b.Drained)+blockBytes, b.output.Len())
	cell.Give(ctx, cell.Driver, tagBlock, b.output.AppendTo(nil, int(b.Drained), end))
	if b.Drained = int64(end); end < b.output.Len() {
		return nil
	}
	b.Drained = 0
	return b.output.Free()
}

func (b *bucket) Close() error { return errors.Join(b.input.Free(), b.output.Free()) }

// Priority puts first the messages that take no time, and then the splits, which
// every cell waits for. Cells are sorted in the order in which they are drained.
func (b *bucket) Priority(msg cell.Message) int {
	switch msg.Tag {
	case tagSplit:
		return 1
	case tagSort:
		return 2 + int(b.id)
	}
	return 0
}

// The fractions of the work that each phase takes.
const (
	workLoad  = 0.1
	workSplit = 0.3
	workSort  = 0.5
	workDrain = 0.1
)

// Cost counts the memory of both input and output until the split, since all of the
// output may arrive before the input is sent.
func (b *bucket) Cost() cell.Cost {
	cellBytes, input, output := b.cellBytes(), int64(b.input.Len()), int64(b.output.Len())
	switch {
	case b.Sorted && b.Keys:
		return cell.Cost{Bytes: output}
	case b.Sorted:
		return cell.Cost{Bytes: output, Work: workDrain * float64(output-b.Drained)}
	case len(b.pieces) < b.cells():
		output = max(output, cellBytes)
	}
	cost := cell.Cost{Bytes: output, Work: (workSort + workDrain) * float64(output)}
	if !b.Split {
		cost.Bytes += max(input, cellBytes)
		cost.Work += workLoad*float64(max(cellBytes-input, 0)) + workSplit*float64(cellBytes)
	}
	return cost
}
