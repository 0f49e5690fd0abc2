package remote

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/phx-grid/phx/routing/rpc"
)

// A caller has at most inputWindow pieces of input under way. So the member can always read
// the stream, and a signal never waits behind input that the command does not take.
const (
	inputPieceBytes = 64 << 10
	inputWindow     = 64
)

// sendInput passes r on to the command, until either ends.
func (c *Command) sendInput(r io.Reader) {
	buf := make([]byte, inputPieceBytes)
	for {
		select {
		case c.underWay <- struct{}{}:
		case <-c.member.Conn.Done():
			return
		}
		n, err := r.Read(buf)
		c.member.Send(order{Input: buf[:n], EndOfInput: errors.Is(err, io.EOF)})
		if errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			// The command must not take a part of its input for the whole.
			c.inputErr.Store(new(fmt.Errorf("the command was killed, as its input could not be read: %w", err)))
			c.Kill()
			return
		}
	}
}

// feedInput writes the pieces to a command's input, and acknowledges each. The command
// sees the end of its input only if the caller has sent that, and not if the stream breaks.
func feedInput(stdin *os.File, pieces <-chan order, caller rpc.Member[event, order]) {
	for piece := range pieces {
		if _, err := stdin.Write(piece.Input); err != nil {
			return // the command reads no more, and the caller stops once its window is full
		}
		if piece.EndOfInput {
			stdin.Close()
			return
		}
		caller.Send(event{InputTaken: true})
	}
}
