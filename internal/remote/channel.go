package remote

import (
	"context"
	"encoding/gob"
	"errors"
	"io"
	"sync"

	"github.com/phx-grid/phx/internal/peer"
	"github.com/phx-grid/phx/internal/stream"
)

// Errors to be tested with [errors.Is].
var (
	// ErrGone reports that the other end of a channel has gone before it was done.
	ErrGone = errors.New("the member has left or failed")
	// ErrNoExec is the refusal of a member that runs nothing for others.
	ErrNoExec = errors.New("refused: the member was started with --no-exec")
	// ErrLeaving is that of a member that is on its way out.
	ErrLeaving = errors.New("refused: the member is leaving")
)

// Channel is one end of a stream of messages. They are gobs, which can gain
// fields, and keep arguments and output intact that are not UTF-8.
type Channel[Out, In any] struct {
	conn *stream.Conn
	in   *gob.Decoder

	sending sync.Mutex
	out     *gob.Encoder
}

// NewChannel returns a service's end of c.
func NewChannel[Out, In any](c *stream.Conn) *Channel[Out, In] {
	return &Channel[Out, In]{conn: c, in: gob.NewDecoder(c), out: gob.NewEncoder(c)}
}

// Open dials a service of a member, and sends the first message. ctx bounds only the dial.
func Open[Out, In any](ctx context.Context, streams *stream.Host, to peer.ID, service string, first Out) (*Channel[Out, In], error) {
	c, err := streams.Dial(ctx, to, service)
	if err != nil {
		return nil, plain(err)
	}
	ch := NewChannel[Out, In](c)
	if err := ch.Send(first); err != nil {
		ch.Close()
		return nil, err
	}
	return ch, nil
}

// Send waits while the other end is far behind. It is safe for concurrent use.
func (c *Channel[Out, In]) Send(m Out) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return plain(c.out.Encode(m))
}

// Receive is for one goroutine.
func (c *Channel[Out, In]) Receive() (m In, err error) {
	err = c.in.Decode(&m)
	return m, plain(err)
}

// Close wakes the calls that wait. What was sent still arrives.
func (c *Channel[Out, In]) Close() { c.conn.Close() }

func plain(err error) error {
	if errors.Is(err, stream.ErrBroken) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.ErrClosedPipe) {
		return ErrGone
	}
	return err
}
