package routing

import (
	"context"
	"fmt"
	"time"

	"github.com/phx-grid/phx/routing/buffer"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
)

const (
	// answerGrace is how long a closing node gives an answer to reach its asker. The
	// request may have been the one that made the node leave.
	answerGrace = time.Second
	// askerTimeout is how long an asker has to send its request, and again to
	// read the answer and hang up.
	askerTimeout = 10 * time.Second
)

// Ask carries a request of [rpc.Method.CallFromOutside] to the member at addr, on a
// link of its own. The asker needs the token, and does not become a member.
func Ask(ctx context.Context, cfg link.Config, addr string, request []byte) ([]byte, error) {
	endpoint, err := link.New(cfg)
	if err != nil {
		return nil, err
	}
	conn, err := endpoint.Dial(ctx, peer.ID{}, []string{addr}, link.Query)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	var answer []byte
	if err = writeFrame(conn, frameAsk, request); err == nil {
		answer, err = readFrame(conn, frameAnswer)
	}
	switch {
	case err == nil:
		return answer, nil
	case ctx.Err() != nil:
		return nil, fmt.Errorf("ask %s: %w", addr, ctx.Err())
	}
	return nil, fmt.Errorf("the node at %s hung up without an answer: %w", addr, err)
}

func (o *Overlay) answer(conn *link.Conn) {
	ctx, cancel := context.WithCancel(o.life)
	defer cancel()
	defer o.askers.Add(cancel)()
	idle := time.AfterFunc(askerTimeout, cancel)
	defer idle.Stop()
	hungUp := make(chan struct{})
	o.running.Go(func() {
		defer conn.Close()
		if <-ctx.Done(); o.life.Err() == nil {
			return
		}
		select {
		case <-hungUp:
		case <-time.After(answerGrace):
		}
	})

	request, err := readFrame(conn, frameAsk)
	if err != nil {
		o.logViolation(conn.Peer, "refusing its request", err)
		close(hungUp)
		return
	}
	idle.Stop()
	// The asker hangs up first, as closing here could discard the answer.
	o.running.Go(func() {
		_, _ = conn.Read(make([]byte, 1))
		close(hungUp)
		cancel()
	})
	answer := o.rpc.Answer(ctx, conn.Peer, request)
	idle.Reset(askerTimeout)
	if writeFrame(conn, frameAnswer, answer) == nil {
		<-hungUp
	}
}

func writeFrame(conn *link.Conn, kind frameKind, data []byte) error {
	if len(data) > kind.limit() {
		return fmt.Errorf("%d bytes are more than the limit of %d", len(data), kind.limit())
	}
	var b batch
	b.begin(kind)
	b.end(buffer.Slice{Bytes: data})
	if err := b.writeTo(conn); err != nil {
		return err
	}
	return conn.Flush()
}

func readFrame(conn *link.Conn, want frameKind) ([]byte, error) {
	_, data, err := (&frameReader{from: conn, only: want}).next()
	return data, err
}
