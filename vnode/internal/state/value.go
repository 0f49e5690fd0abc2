package state

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Value encodes the values of any type, as the only field of a struct.
type Value[T any] struct{ codec *Codec }

type boxed[T any] struct{ value T }

// ValueOf returns an error if a T cannot travel.
func ValueOf[T any]() (Value[T], error) {
	codec, err := For(reflect.TypeFor[boxed[T]]())
	if err != nil {
		err = fmt.Errorf("a %v cannot travel: %w", reflect.TypeFor[T](), err)
	}
	return Value[T]{codec}, err
}

// Clipped returns a Value that encodes each slice only up to its length, and an empty one as nil.
// The bytes then do not depend on what a reused buffer has held before.
func (v Value[T]) Clipped() Value[T] {
	codec := *v.codec
	codec.clips = true
	return Value[T]{&codec}
}

// Append appends the encoding of value.
func (v Value[T]) Append(out []byte, value T) ([]byte, error) {
	return v.codec.Append(out, unsafe.Pointer(&boxed[T]{value}))
}

// Encode is Append to nothing.
func (v Value[T]) Encode(value T) ([]byte, error) { return v.Append(nil, value) }

// Decode keeps none of data.
func (v Value[T]) Decode(data []byte) (T, error) {
	box := new(boxed[T])
	err := v.codec.Decode(data, unsafe.Pointer(box))
	return box.value, err
}
