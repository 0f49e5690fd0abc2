package qsort

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func tooLong(what string, limit int) error {
	return fmt.Errorf("%s is longer than %s, which is the limit", what, humanize.IBytes(uint64(limit)))
}

// load gives each cell its part of the input, in blocks of whole lines. It
// returns the number of lines, and the encoded pivots.
func load(ctx context.Context, job cell.Job, l layout, src io.ReaderAt) (lines int64, pivots []byte, err error) {
	readsPerCell := max(ceilDiv(l.cellBytes(), blockBytes), 1)
	readBytes := ceilDiv(l.cellBytes(), readsPerCell)
	sample, loaded := newSampler(l), make([]int64, l.cells())

	var unsent []byte // the input from offset on, as far as it has been read
	for read, offset := int64(0), int64(0); offset < l.Size; read++ {
		carried, size := len(unsent), int(min(readBytes, l.Size-read*readBytes))
		unsent = slices.Grow(unsent, size)[:carried+size]
		if err := readAt(src, unsent[carried:], read*readBytes); err != nil {
			return 0, nil, err
		}
		first := bytes.IndexByte(unsent[carried:], '\n')
		if limit := l.longestLine(); first < 0 && len(unsent) > limit || carried+first > limit {
			return 0, nil, tooLong(fmt.Sprintf("line %d of the input", lines+1), limit)
		}
		block := unsent
		if offset+int64(len(unsent)) < l.Size {
			if first < 0 {
				continue
			}
			block = unsent[:bytes.LastIndexByte(unsent, '\n')+1]
		}

		to := vnode.ID(read / readsPerCell)
		sample.observe(block, offset, position(to, loaded[to]))
		if err := job.SendFrom(ctx, to, tagLines, block, src, offset); err != nil {
			return 0, nil, err
		}
		lines += int64(bytes.Count(block[:len(block)-1], newline)) + 1 // the last may have no newline
		loaded[to], offset = loaded[to]+int64(len(block)), offset+int64(len(block))
		unsent = append(unsent[:0], unsent[len(block):]...)
	}
	return lines, encodePivots(sample.pivots()), nil
}

func readAt(src io.ReaderAt, p []byte, offset int64) error {
	switch n, err := src.ReadAt(p, offset); {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("the input has become shorter while it was read")
	default:
		return unreadable(err)
	}
}
