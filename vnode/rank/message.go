package rank

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"
)

// Element is what the slices in messages may hold. For other types, see [SendValue].
type Element interface {
	Number | ~complex64 | ~complex128
}

// Number is an [Element] that has an order.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// A message is a header, and then the elements as they are in the sender's memory:
//
//	context:8 tag:4 call:1 type:3
//
// The context tells communicators apart. In a collective, the tag is the root.
const headerBytes = 16

// packet is a message with its header.
type packet []byte

var le = binary.LittleEndian

func (m packet) context() uint64 { return le.Uint64(m) }
func (m packet) tag() int        { return int(int32(le.Uint32(m[8:]))) }
func (m packet) call() call      { return call(m[12]) }
func (m packet) body() []byte    { return m[headerBytes:] }

func (m packet) elementType() elementType { return elementType(m[13:headerBytes]) }

func appendHeader(b []byte, context uint64, tag int, c call, t elementType) []byte {
	return append(le.AppendUint32(le.AppendUint64(b, context), uint32(tag)), byte(c), t[0], t[1], t[2])
}

// elementType has a [reflect.Kind], its size and the byte order, so that a node never
// misreads another's numbers.
type elementType [3]byte

var (
	byteOrder = byte(binary.NativeEndian.Uint16([]byte{0, 1}))
	// valueType is that of [SendValue], whose encoding has a check of its own.
	valueType = elementType{byte(reflect.Struct), 1}
)

func typeOf[T Element]() elementType {
	return elementType{byte(reflect.TypeFor[T]().Kind()), byte(unsafe.Sizeof(T(0))), byteOrder}
}

func (t elementType) String() string {
	switch kind := reflect.Kind(t[0]); {
	case t == valueType:
		return "a value of SendValue"
	case t[2] != byteOrder:
		return fmt.Sprintf("[]%v of another byte order", kind)
	case kind == reflect.Int || kind == reflect.Uint:
		return fmt.Sprintf("[]%v of %d bits", kind, 8*t[1])
	default:
		return fmt.Sprintf("[]%v", kind)
	}
}

func bytesOf[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0))))
}

// view returns the elements of a message's body, which must not be changed.
func view[T Element](body []byte) []T {
	count := len(body) / int(unsafe.Sizeof(T(0)))
	if count == 0 {
		return nil
	} else if first := unsafe.Pointer(&body[0]); uintptr(first)%unsafe.Alignof(T(0)) == 0 {
		return unsafe.Slice((*T)(first), count)
	}
	values := make([]T, count)
	copy(bytesOf(values), body)
	return values
}

// call names a function of this package. Checkpoints hold the numbers.
type call byte

const (
	callRecv call = iota // stands for every message that is not part of a collective
	callBarrier
	callBcast
	callReduce
	callAllreduce
	callScan
	callGather
	callScatter
	callAllgather
	callAlltoall
	callSplit
	callSendrecv
	callWait
	callProbe
	callExpose
	callPut
	callAccumulate
	callGet
	callArrivals
	callFence
)

var callNames = [...]string{
	"Recv", "Barrier", "Bcast", "Reduce", "Allreduce", "Scan", "Gather", "Scatter", "Allgather", "Alltoall", "Split", "Sendrecv", "Wait", "Probe",
	"Expose", "Put", "Accumulate", "Get", "a window's Wait", "Fence",
}

func (c call) String() string {
	if int(c) >= len(callNames) {
		return "an unknown call"
	}
	return callNames[c]
}
