package rpc

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/phx-grid/phx/routing/peer"
)

// maxMessageBytes bounds one message of a [Stream].
const maxMessageBytes = 32 << 20

// Stream is one end of a conversation in messages, over any connection.
type Stream[Out, In any] struct {
	conn    io.ReadWriteCloser
	sending sync.Mutex
	refused atomic.Pointer[error] // why a message could not be sent
}

// NewStream returns a stream that owns conn.
func NewStream[Out, In any](conn io.ReadWriteCloser) *Stream[Out, In] {
	return &Stream[Out, In]{conn: conn}
}

// Send waits while the other end is far behind. It is safe for concurrent use. It
// reports no failure: a stream that has broken fails Receive too.
func (s *Stream[Out, In]) Send(m Out) {
	s.sending.Lock()
	defer s.sending.Unlock()
	if err := write(s.conn, m); errors.Is(err, errTooLong) {
		s.refused.Store(&err)
		s.conn.Close()
	}
}

// Receive must be called by one goroutine at a time. It returns [ErrGone] after the last message.
func (s *Stream[Out, In]) Receive() (In, error) {
	m, err := read[In](s.conn)
	if refused := s.refused.Load(); refused != nil && err != nil {
		err = *refused
	}
	return m, err
}

// Close wakes the calls that wait. What was sent still arrives.
func (s *Stream[Out, In]) Close() { s.conn.Close() }

// write sends a message's length, and then the message.
func write[T any](w io.Writer, m T) error {
	body := Marshal(m)
	if len(body) > maxMessageBytes {
		return tooLong(len(body))
	}
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// read takes no byte beyond the message, so plain bytes may follow it.
func read[T any](r io.Reader) (m T, _ error) {
	var size uint32
	err := binary.Read(r, binary.BigEndian, &size)
	if size > maxMessageBytes {
		return m, tooLong(int(size))
	}
	body := make([]byte, size)
	if err == nil {
		_, err = io.ReadFull(r, body)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return m, ErrGone
	} else if err == nil {
		err = Unmarshal(body, &m)
	}
	return m, err
}

var errTooLong = errors.New("a message is too long")

func tooLong(size int) error {
	return fmt.Errorf("%w: it has %d bytes, and the limit is %d", errTooLong, size, maxMessageBytes)
}

// Service is a conversation that members may open with a node, by a Request. The caller
// then sends messages of the type Up, and the node those of the type Down.
type Service[Request, Up, Down any] struct{ Name string }

// Member is a [Stream] with another member. After the last message in one direction,
// Conn can carry plain bytes in that direction.
type Member[Out, In any] struct {
	*Stream[Out, In]
	Conn *Conn
}

// Open begins a conversation with a node, which may be this one. ctx bounds only the
// opening. The stream outlasts any change of path, and breaks when either node goes.
func (s Service[Request, Up, Down]) Open(ctx context.Context, e *Endpoint, to peer.ID, req Request) (Member[Up, Down], error) {
	c, err := e.dial(ctx, sessionKey{to, true}, s.Name)
	if err != nil {
		return Member[Up, Down]{}, err
	}
	if err := write(c, req); errors.Is(err, errTooLong) { // Receive reports any other failure
		c.Close()
		return Member[Up, Down]{}, err
	}
	return Member[Up, Down]{NewStream[Up, Down](c), c}, nil
}

// Handle offers the service on a node. Each stream gets a goroutine for serve, and is
// closed when that returns. Its context ends with [Conn.Done].
func (s Service[Request, Up, Down]) Handle(e *Endpoint, serve func(ctx context.Context, req Request, caller Member[Down, Up])) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.services[s.Name] = func(c *Conn) {
		if req, err := read[Request](c); err == nil {
			serve(c.life, req, Member[Down, Up]{NewStream[Down, Up](c), c})
		}
	}
}
