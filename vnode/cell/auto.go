package cell

import (
	"io"
	"reflect"
	"unsafe"

	"github.com/phx-grid/phx/vnode/internal/state"
)

// Handler is a [Cell] without its encoding.
type Handler interface {
	Handle(ctx Context, msg Message) error
}

// Auto returns a cell whose encoding has all of *s and what it refers to, unexported
// fields too. Call it in [Plan.New]. s may be a [Prioritizer], a [Coster] and an
// [io.Closer], like any cell.
//
// Pointers, slices and maps that share memory still do after a move, and may form
// cycles. A slice travels up to its capacity, so pass a window on a large array
// through [slices.Clip]. Slices of numbers are encoded at about the speed of a copy.
//
// A field with the tag `cell:"scratch"` is left out. After a move it has what
// Plan.New gave it, or zero if it lies behind a pointer, slice or map. So it must not
// refer to the memory of the other fields, which is then new.
//
// Auto panics, and so fails the job as it starts, if any other field cannot travel:
// a func, a channel, an interface, a file or a map with pointers or times in its keys.
// The generators of math/rand and math/rand/v2 can, and so can a [time.Time].
//
// A checkpoint is refused if the fields have changed since it was written.
func Auto[T any, P interface {
	*T
	Handler
}](s P) Cell {
	codec, err := state.For(reflect.TypeFor[T]())
	if err == nil {
		err = codec.Check(unsafe.Pointer(s))
	}
	if err != nil {
		panic("cell.Auto: " + err.Error())
	}
	// The runtime goes by which optional methods a cell has, so it must see no others.
	a := auto{Handler: s, codec: codec, root: unsafe.Pointer(s)}
	prioritizer, prioritizes := a.Handler.(Prioritizer)
	coster, costs := a.Handler.(Coster)
	switch {
	case prioritizes && costs:
		return struct {
			auto
			Prioritizer
			Coster
		}{a, prioritizer, coster}
	case prioritizes:
		return struct {
			auto
			Prioritizer
		}{a, prioritizer}
	case costs:
		return struct {
			auto
			Coster
		}{a, coster}
	}
	return a
}

type auto struct {
	Handler
	codec *state.Codec
	root  unsafe.Pointer
}

func (a auto) AppendBinary(b []byte) ([]byte, error) { return a.codec.Append(b, a.root) }

func (a auto) UnmarshalBinary(data []byte) error { return a.codec.Decode(data, a.root) }

func (a auto) Waiting() Wait {
	if w, ok := a.Handler.(Waiter); ok {
		return w.Waiting()
	}
	return Wait{}
}

func (a auto) Close() error {
	if c, ok := a.Handler.(io.Closer); ok {
		return c.Close()
	}
	return nil
}
