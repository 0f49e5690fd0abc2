package cell

import "encoding/binary"

// Number is what [Pack] and [Unpack] convert, such as a vnode.ID. Plain int is
// left out: its size differs among nodes, and Pack(1) would pass for a float64.
type Number interface {
	~int32 | ~int64 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Pack returns the values as a message's data, each in little-endian order.
func Pack[T Number](values ...T) []byte {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // it knows every Number
	return data
}

// Unpack returns the values that [Pack] was given, in a slice of their own. It
// panics if data is not a whole number of them.
func Unpack[T Number](data []byte) []T {
	size := binary.Size(T(0))
	if len(data)%size != 0 {
		panic("cell.Unpack: the data is not a whole number of values")
	}
	values := make([]T, len(data)/size)
	_, _ = binary.Decode(data, binary.LittleEndian, values) // the lengths agree
	return values
}
