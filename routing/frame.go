package routing

import (
	"cmp"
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

	// This is a chunk from one end of the link to the other, which needs no envelope.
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

// limit returns the most bytes that follow the header, or 0 for an unknown kind.
func (k frameKind) limit() int {
	switch k {
	case framePing, framePong, frameRefund, frameGoodbye, frameBackbone, frameAck:
		return smallFrameBytes
	case frameChunk, frameBareChunk, frameAsk:
		return chunkFrameBytes
	case frameDatagram:
		return MaxDatagram + 128
	case frameRoutes, frameAnswer:
		return maxFrameBytes
	}
	return 0
}

// notYetError is what a frameReader of a [link.Direct] gives in place of a wait. The
// next call goes on where it was.
type notYetError struct{}

func (notYetError) Error() string { return "the frame has not all come" }

// frameReader reads frames, each of which is valid until the next.
type frameReader struct {
	from   io.Reader
	lender link.Lender // the same, if it is one
	only   frameKind   // unless zero, the one kind that may come

	kind frameKind // of the frame whose header has been read, or zero
	size int
	buf  []byte
	have int // how much of the header or the rest is in buf
}

func newFrameReader(from io.Reader) frameReader {
	lender, _ := from.(link.Lender)
	return frameReader{from: from, lender: lender}
}

func (r *frameReader) next() (frameKind, []byte, error) {
	if r.kind == 0 {
		if err := r.readHeader(); err != nil {
			return 0, nil, err
		}
	}
	// Only a chunk is read where it lies: its readers bear bytes that change under them.
	data, err := r.take(r.size, r.kind == frameChunk || r.kind == frameBareChunk)
	if err != nil {
		return 0, nil, err
	}
	kind := r.kind
	r.kind = 0
	return kind, data, nil
}

func (r *frameReader) readHeader() error {
	header, err := r.take(frameHeaderBytes, true)
	if err != nil {
		return err
	}
	kind, size := frameKind(header[0]), binary.LittleEndian.Uint32(header[1:])
	switch {
	case kind.limit() == 0:
		return fmt.Errorf("%w: there is no kind %d", wire.ErrMalformed, kind)
	case r.only != 0 && kind != r.only:
		return fmt.Errorf("%w: it announces %d bytes, in a frame of kind %d, not %d", wire.ErrMalformed, size, kind, r.only)
	case size > uint32(kind.limit()):
		return fmt.Errorf("%w: it announces %d bytes, and the limit for kind %d is %d", wire.ErrMalformed, size, kind, kind.limit())
	}
	r.kind, r.size = kind, int(size)
	return nil
}

func (r *frameReader) take(n int, inPlace bool) ([]byte, error) {
	if r.lender != nil && inPlace {
		b, err := r.lender.Take(n)
		if b == nil && err == nil {
			err = notYetError{}
		}
		return b, err
	}
	if n > len(r.buf) {
		r.buf = make([]byte, max(n, min(2*n, chunkFrameBytes)))
	}
	for r.have < n {
		got, err := r.from.Read(r.buf[r.have:n])
		if r.have += got; got == 0 {
			return nil, cmp.Or[error](err, notYetError{})
		}
	}
	b := r.buf[:n]
	if r.have = 0; n > chunkFrameBytes {
		r.buf = nil // too rare to keep
	}
	return b, nil
}
