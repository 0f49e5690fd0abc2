package routing

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/phx-grid/phx/internal/wire"
	"github.com/phx-grid/phx/routing/flow"
	"github.com/phx-grid/phx/routing/link"
)

// A frame is its kind, the length of the rest in four bytes, and the rest.
// batch.go has the fields of each kind.
type frameKind byte

const (
	// These are for the neighbour.
	framePing frameKind = iota + 1
	framePong
	frameRoutes
	frameRefund
	frameGoodbye
	frameBackbone

	// These begin with an envelope, and are relayed.
	frameChunk
	frameAck
	frameDatagram

	// These are all that is said on a link for a query.
	frameAsk
	frameAnswer

	// This is a chunk from one end of the link to the other, which goes on where the last such
	// chunk ended. So it needs no envelope and no fields.
	frameBareChunk
)

const (
	frameHeaderBytes = 5
	maxFrameBytes    = 16 << 20
	// chunkFrameBytes holds any chunk, with its envelope and fields.
	chunkFrameBytes = flow.MaxChunk + 128
	// smallFrameBytes holds any of the frames of a few numbers.
	smallFrameBytes = 1 << 10
)

// frameLimits has the most bytes that follow the header, or 0 for an unknown kind.
var frameLimits = [256]uint32{
	framePing: smallFrameBytes, framePong: smallFrameBytes, frameRefund: smallFrameBytes,
	frameGoodbye: smallFrameBytes, frameBackbone: smallFrameBytes, frameAck: smallFrameBytes,
	frameChunk: chunkFrameBytes, frameBareChunk: chunkFrameBytes, frameAsk: chunkFrameBytes,
	frameDatagram: MaxDatagram + 128, frameRoutes: maxFrameBytes, frameAnswer: maxFrameBytes,
}

func (k frameKind) limit() int { return int(frameLimits[k]) }

// frameReader reads frames, each of which is valid until the next.
type frameReader struct {
	from   io.Reader
	lender link.Lender // the same, if it is one
	only   frameKind   // unless zero, the one kind that may come

	unread []byte // in buf, or lent
	buf    []byte
}

func newFrameReader(from io.Reader) frameReader {
	lender, _ := from.(link.Lender)
	return frameReader{from: from, lender: lender}
}

// next returns kind 0 with an error, or if the frame of a [link.Direct] has not all come.
func (r *frameReader) next() (frameKind, []byte, error) {
	for {
		if len(r.unread) == 0 && r.lender != nil {
			lent, err := r.lender.Next()
			if len(lent) == 0 {
				return 0, nil, err
			}
			r.unread = lent
		}
		need := frameHeaderBytes
		if b := r.unread; len(b) >= need {
			kind, size := frameKind(b[0]), binary.LittleEndian.Uint32(b[1:])
			if size > uint32(kind.limit()) || kind.limit() == 0 || r.only != 0 && kind != r.only {
				return 0, nil, r.refusal(kind, size)
			}
			if need += int(size); len(b) >= need {
				r.unread = b[need:]
				return kind, b[frameHeaderBytes:need], nil
			}
		}
		if n, err := r.fill(need); n == 0 {
			return 0, nil, err
		}
	}
}

func (r *frameReader) refusal(kind frameKind, size uint32) error {
	switch {
	case kind.limit() == 0:
		return fmt.Errorf("%w: there is no kind %d", wire.ErrMalformed, kind)
	case r.only != 0 && kind != r.only:
		return fmt.Errorf("%w: it announces %d bytes, in a frame of kind %d, not %d", wire.ErrMalformed, size, kind, r.only)
	}
	return fmt.Errorf("%w: it announces %d bytes, and the limit for kind %d is %d", wire.ErrMalformed, size, kind, kind.limit())
}

// fill moves what is unread to the start of buf, and reads once towards need bytes. Small
// frames are read several at a time, unless they can be lent.
func (r *frameReader) fill(need int) (int, error) {
	if r.lender == nil {
		need = max(need, smallFrameBytes)
	}
	const kept = frameHeaderBytes + chunkFrameBytes // a larger buffer is too rare to keep
	if need > len(r.buf) || len(r.buf) > max(need, kept) {
		r.buf = make([]byte, max(need, min(2*need, kept)))
	}
	have := len(r.unread)
	if have > 0 && &r.unread[0] != &r.buf[0] {
		copy(r.buf, r.unread)
	}
	n, err := r.from.Read(r.buf[have:need])
	r.unread = r.buf[:have+n]
	return n, err
}
