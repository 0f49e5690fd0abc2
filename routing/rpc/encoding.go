package rpc

import (
	"math"

	"github.com/fxamacker/cbor/v2"
)

// CBOR, unlike JSON, carries NaNs and strings that are not UTF-8, such as paths.
// Unlike gob, it tells a nil pointer from a pointer to zero, and a nil slice from an empty one.
var (
	encoding = must(cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode())
	decoding = must(cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32}.DecMode())
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// Marshal returns the encoding of a message's exported fields, named by their json
// tags. It panics on a type that cannot be encoded, such as a channel or a function.
func Marshal[T any](v T) []byte { return must(encoding.Marshal(v)) }

// Unmarshal is the inverse of [Marshal]. It skips fields that v lacks.
func Unmarshal[T any](data []byte, v *T) error { return decoding.Unmarshal(data, v) }
