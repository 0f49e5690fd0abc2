package cell

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"testing"
)

func checkForms[T Number](t *testing.T, order binary.ByteOrder, values ...T) {
	want, _ := binary.Append(nil, order, values)
	if !bytes.Equal(Pack(values...), want) || !bytes.Equal(Bytes(values), want) {
		t.Errorf("%v is packed as %x and %x, want %x", values, Pack(values...), Bytes(values), want)
	}
	for offset := range 9 {
		data, into := AppendPack(make([]byte, offset, 64), values...)[offset:], make([]T, len(values))
		UnpackInto(into, data)
		if !slices.Equal(into, values) || !slices.Equal(Unpack[T](data), values) || !slices.Equal(View[T](data), values) || !bytes.Equal(data, want) {
			t.Errorf("at offset %d, %v comes back as %v, %v and %v from %x", offset, values, into, Unpack[T](data), View[T](data), data)
		}
	}
}

// The second round takes the paths of a machine with the other byte order.
func TestAllFormsAgreeWithPackageBinary(t *testing.T) {
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		checkForms[int32](t, order)
		checkForms[int32](t, order, 1, -2, math.MaxInt32)
		checkForms[uint64](t, order, 1<<40+3, 9)
		checkForms[float32](t, order, 0.1)
		checkForms(t, order, math.Pi, math.Inf(-1))
		bigEndian = !bigEndian
	}
}

func TestOnlyPackAndUnpackAllocate(t *testing.T) {
	values, buf := make([]float64, 100), make([]byte, 0, 1000)
	allocs := testing.AllocsPerRun(10, func() {
		buf = AppendPack(AppendPack(buf[:0], values[1:]...), 2.5)
		UnpackInto(values, buf)
		if !bigEndian && View[float64](Bytes(values))[99] != 2.5 {
			t.Error("the last value is lost")
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}

func TestDataOfAnotherLengthPanics(t *testing.T) {
	for name, read := range map[string]func(){
		"Unpack":     func() { Unpack[int64](make([]byte, 12)) },
		"View":       func() { View[int64](make([]byte, 12)) },
		"UnpackInto": func() { UnpackInto(make([]int32, 2), make([]byte, 12)) },
	} {
		func() {
			defer func() {
				if recover() == nil {
					t.Errorf("%s did not panic", name)
				}
			}()
			read()
		}()
	}
}
