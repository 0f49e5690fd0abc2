package cellexec

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// counter is a cell that counts its messages.
type counter struct{ handled uint64 }

func newCounter(vnode.ID) cell.Cell { return &counter{} }

func (c *counter) Handle(cell.Context, cell.Message) error {
	c.handled++
	return nil
}

func (c *counter) AppendBinary(b []byte) ([]byte, error) {
	return binary.LittleEndian.AppendUint64(b, c.handled), nil
}

func (c *counter) UnmarshalBinary(b []byte) error {
	if len(b) != 8 {
		return errors.New("no count")
	}
	c.handled = binary.LittleEndian.Uint64(b)
	return nil
}

// ranked is a counter with priorities.
type ranked struct {
	counter
	priority func(*counter, cell.Message) int
}

func (r *ranked) Priority(msg cell.Message) int { return r.priority(&r.counter, msg) }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
