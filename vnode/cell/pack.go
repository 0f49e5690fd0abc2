package cell

import (
	"encoding/binary"
	"fmt"
	"slices"
	"unsafe"
)

// Number is what [Pack] and [Unpack] convert, such as a vnode.ID. Plain int is
// left out: its size differs among nodes, and Pack(1) would pass for a float64.
type Number interface {
	~int32 | ~int64 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Pack returns the values as a message's data, each in little-endian order.
func Pack[T Number](values ...T) []byte { return AppendPack(nil, values...) }

// AppendPack is [Pack] that appends to data. It allocates only if data lacks room.
func AppendPack[T Number](data []byte, values ...T) []byte {
	start := len(data)
	data = append(data, memoryOf(values)...)
	swapIfBigEndian[T](data[start:])
	return data
}

// Bytes is [Pack] without the copy, for a send that makes its own. The result
// may be the values' own memory, so it is good only until they change.
func Bytes[T Number](values []T) []byte {
	if bigEndian {
		return Pack(values...)
	}
	return memoryOf(values)
}

// Unpack returns the values that [Pack] was given, in a slice of their own. It
// panics if data is not a whole number of them.
func Unpack[T Number](data []byte) []T {
	values := make([]T, count[T](data))
	UnpackInto(values, data)
	return values
}

// UnpackInto is [Unpack] into the caller's slice. It panics unless data has
// exactly len(values) of them.
func UnpackInto[T Number](values []T, data []byte) {
	if n := count[T](data); n != len(values) {
		panic(fmt.Sprintf("cell.UnpackInto: the data has %d values, and the slice %d", n, len(values)))
	}
	copy(memoryOf(values), data)
	swapIfBigEndian[T](memoryOf(values))
}

// View is [Unpack] without the copy. The result may be data's own memory, so
// do not change it. It is a copy only if data is not aligned for T, or the
// machine is big-endian.
func View[T Number](data []byte) []T {
	first := unsafe.Pointer(unsafe.SliceData(data))
	if bigEndian || uintptr(first)%unsafe.Alignof(T(0)) != 0 || len(data) == 0 {
		return Unpack[T](data)
	}
	return unsafe.Slice((*T)(first), count[T](data))
}

var bigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

func count[T Number](data []byte) int {
	size := int(unsafe.Sizeof(T(0)))
	if len(data)%size != 0 {
		panic("cell: the data is not a whole number of values")
	}
	return len(data) / size
}

func memoryOf[T Number](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}

// swapIfBigEndian converts values between the machine's byte order and a message's.
func swapIfBigEndian[T Number](data []byte) {
	for size := int(unsafe.Sizeof(T(0))); bigEndian && len(data) > 0; data = data[size:] {
		slices.Reverse(data[:size])
	}
}
