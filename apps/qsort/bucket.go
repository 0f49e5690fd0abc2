package qsort

import (
	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// bucket is a cell. It begins with a stretch of the input, and ends with one of
// the output. In both, its ID is its place among the others.
type bucket struct {
	layout
	id vnode.ID
	course

	input [][]byte
	// pieces is by sender, and so in the order of the input, whichever came first.
	pieces [][]byte
	sorted []byte // that has yet to be drained
}

// course is how far a bucket has come.
type course struct {
	Loaded, Received int64 // bytes
	Senders          int32
	Split, Sorted    bool
	Duplicates       int64
}

func (b *bucket) Handle(ctx cell.Context, msg cell.Message) error {
	switch msg.Tag {
	case tagLines:
		b.load(terminated(msg.Data))
	case tagGenerate:
		keys := b.generate(b.id)
		b.load(bytesOf(keys))
		ctx.Send(cell.Driver, tagGenerate, encode(summarize(keys)))
	case tagSplit:
		return b.split(ctx, msg.Data)
	case tagPiece:
		b.receive(ctx, msg)
	case tagSort:
		ctx.Send(cell.Driver, tagSort, encode(b.sort()))
	case tagBlock:
		size := min(len(b.sorted), blockBytes)
		ctx.Send(cell.Driver, tagBlock, b.sorted[:size])
		if b.sorted = b.sorted[size:]; len(b.sorted) == 0 {
			b.sorted = nil
		}
	default:
		return unexpected(msg)
	}
	return nil
}

func (b *bucket) load(records []byte) {
	b.input, b.Loaded = append(b.input, records), b.Loaded+int64(len(records))
}

func (b *bucket) split(ctx cell.Context, encoded []byte) error {
	var pieces [][]byte
	if b.Keys {
		pieces = splitKeys(b.input, wordsOf(encoded))
	} else {
		pivots, err := decodePivots(encoded)
		if err != nil {
			return err
		}
		pieces, b.Duplicates = b.splitLines(b.input, pivots, position(b.id, 0))
	}
	// Even an empty piece is sent, so that each cell knows when it has them all.
	pieces = append(pieces, make([][]byte, b.cells()-len(pieces))...)
	for i, piece := range pieces {
		if b.Reverse {
			i = len(pieces) - 1 - i
		}
		ctx.Send(vnode.ID(i), tagPiece, piece)
	}
	b.input, b.Split = nil, true
	return nil
}

func (b *bucket) receive(ctx cell.Context, msg cell.Message) {
	if b.pieces == nil {
		b.pieces = make([][]byte, b.cells())
	}
	b.pieces[msg.From], b.Received = msg.Data, b.Received+int64(len(msg.Data))
	if b.Senders++; b.Senders == b.Cells {
		ctx.Send(b.id, tagSort, nil) // a message of its own, so that it can wait its turn
	}
}

func (b *bucket) sort() (s summary) {
	if b.Keys {
		keys := sortKeys(b.pieces)
		b.sorted, s = bytesOf(keys), summarize(keys)
	} else {
		b.sorted, s = b.sortLines(b.pieces)
		s.Duplicates += b.Duplicates
	}
	b.pieces, b.Sorted = nil, true
	return s
}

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

// The parts of the work on a byte.
const (
	workLoad  = 0.1
	workSplit = 0.3
	workSort  = 0.5
	workDrain = 0.1
)

// Cost has room for both stretches until the split, since all of the second may
// arrive before the first has gone.
func (b *bucket) Cost() cell.Cost {
	if b.Sorted {
		left := int64(len(b.sorted))
		if b.Keys {
			return cell.Cost{Bytes: left}
		}
		return cell.Cost{Bytes: left, Work: workDrain * float64(left)}
	}
	share := b.share()
	bytes := max(b.Received, share)
	if b.Senders == b.Cells {
		bytes = b.Received
	}
	cost := cell.Cost{Bytes: bytes, Work: (workSort + workDrain) * float64(bytes)}
	if !b.Split {
		cost.Bytes += max(b.Loaded, share)
		cost.Work += workLoad*float64(max(share-b.Loaded, 0)) + workSplit*float64(share)
	}
	return cost
}
