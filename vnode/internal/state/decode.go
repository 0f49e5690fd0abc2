package state

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"

	"github.com/phx-grid/phx/internal/wire"
)

var errDamaged = errors.New("the encoding is damaged, or was not made by cell.Auto")

// ErrOtherType reports an encoding that is whole, but of a type with other fields.
var ErrOtherType = errors.New("the encoding is of another type")

// Decode sets the value at root, except for its scratch fields. It keeps none of data.
func (c *Codec) Decode(data []byte, root unsafe.Pointer) error {
	d := decoder{Reader: wire.NewReader(data), types: c.types, objects: []object{{array: c.root, data: root}}, budget: len(data)}
	switch version, fingerprint := d.Byte(), d.Word(); {
	case d.Err() != nil:
		return errDamaged
	case version != format:
		return fmt.Errorf("the encoding has format %d, and cell.Auto has %d: resume with the program that wrote it", version, format)
	case fingerprint != c.fingerprint:
		return fmt.Errorf("%w than %v now is: a field has been added, removed, renamed, moved or given another type; "+
			"run the same version of the program everywhere, and resume with the one that wrote the checkpoint", ErrOtherType, c.root.of)
	}
	for i := 0; i < len(d.objects) && d.Err() == nil; i++ {
		if o := d.objects[i]; o.isMap {
			d.mapContents(o)
		} else {
			d.values(o.array, o.data)
		}
	}
	if d.Done() != nil {
		return errDamaged
	}
	return nil
}

// decoder checks every type and bound, so that no input can break memory safety.
type decoder struct {
	*wire.Reader
	types   []*typeInfo
	objects []object // by their numbers
	// budget is the input that the blocks so far will not need for their contents. It
	// keeps a damaged length from allocating more than the input could fill.
	budget int
}

// object is a block or a map.
type object struct {
	array
	data  unsafe.Pointer
	isMap bool
}

// upTo reads a number, and fails if it is above the limit.
func (d *decoder) upTo(limit int) int {
	n := d.Uint()
	if limit < 0 || n > uint64(limit) {
		d.Fail()
		return 0
	}
	return int(n)
}

// position returns a place in a block, and how many values of the type begin there.
func (d *decoder) position(block object, t *typeInfo) (p unsafe.Pointer, room int) {
	for in, p := block.array, block.data; !block.isMap && in.size() > 0; {
		index := d.upTo(in.n - 1)
		if p = unsafe.Add(p, uintptr(index)*in.of.size); in.of == t {
			return p, in.n - index
		}
		i := d.upTo(len(in.of.fields) - 1)
		if d.Err() != nil {
			break
		}
		in, p = in.of.fields[i].array, unsafe.Add(p, in.of.fields[i].offset)
	}
	d.Fail()
	return nil, 0
}

func (d *decoder) mapContents(o object) {
	t, m := o.of, valueAt(o.of, unsafe.Pointer(&o.data))
	key, value := reflect.New(t.Key()), reflect.New(t.Elem())
	// Each entry takes a byte, except the only one of a map whose keys have no size.
	for n := d.upTo(d.Len() + 1); n > 0 && d.Err() == nil; n-- {
		d.values(t.key, key.UnsafePointer())
		d.values(t.elem, value.UnsafePointer())
		m.SetMapIndex(key.Elem(), value.Elem())
	}
}

func (d *decoder) values(a array, first unsafe.Pointer) { a.walk(first, "", d.visit) }

func (d *decoder) visit(a array, p unsafe.Pointer, _ string) {
	ok := true
	switch t := a.of; {
	case t.flat, t.kind == reflect.Bool:
		data := d.Take(uint64(a.size()))
		if ok = t.flat || !slices.ContainsFunc(data, func(b byte) bool { return b > 1 }); ok {
			copy(bytesAt(p, a.size()), data)
		}
	case t.opaque != nil:
		ok = t.opaque.decode(p, d.Bytes()) == nil
	case t.kind == reflect.Int: // of 32 bits, or it would be flat
		n := int64(d.Word())
		*(*int)(p), ok = int(n), int64(int(n)) == n
	case t.kind == reflect.Uint:
		n := d.Word()
		*(*uint)(p), ok = uint(n), uint64(uint(n)) == n
	case t.kind == reflect.String:
		*(*string)(p) = d.Text()
	case t.kind == reflect.Struct: // that is all scratch
		ok = d.Byte() == toNil
	case t.kind == reflect.Interface:
		ok = d.source(t, valueAt(t, p))
	case t.kind == reflect.Map:
		*(*unsafe.Pointer)(p) = d.mapReference(t)
	case t.kind == reflect.Slice:
		*(*sliceHeader)(p) = d.reference(t)
	default:
		*(*unsafe.Pointer)(p) = d.reference(t).data
	}
	if !ok {
		d.Fail()
	}
}

func (d *decoder) source(t *typeInfo, v reflect.Value) (ok bool) {
	index := d.upTo(len(t.sources)) - 1
	if v.SetZero(); index < 0 {
		return true
	}
	pointer := t.sources[index]
	if ok = pointer.Implements(t.Type); ok {
		v.Set(reflect.NewAt(pointer.Elem(), d.reference(pointer).data))
	}
	return ok
}

// reference reads a slice, or a pointer as a slice of one.
func (d *decoder) reference(t *typeInfo) sliceHeader {
	to := d.upTo(firstNumber + len(d.objects))
	if to == toNil {
		return sliceHeader{}
	}
	if to == firstNumber+len(d.objects) {
		of := d.types[d.upTo(len(d.types)-1)]
		n := d.upTo(d.budget / max(of.minBytes, 1))
		d.budget -= n * of.minBytes
		d.objects = append(d.objects, object{array: array{of, n}, data: reflect.MakeSlice(reflect.SliceOf(of.Type), n, n).UnsafePointer()})
	}
	h, room := sliceHeader{unsafe.Pointer(new(struct{})), 1, 1}, 0
	if t.kind == reflect.Slice {
		h.len, h.cap = d.upTo(math.MaxInt), d.upTo(math.MaxInt)
	}
	if to != toNoMemory {
		h.data, room = d.position(d.objects[to-firstNumber], t.elem.of)
	}
	if d.Err() != nil || h.len > h.cap || t.elem.size() > 0 && h.cap > room/t.elem.n {
		d.Fail()
		return sliceHeader{}
	}
	return h
}

func (d *decoder) mapReference(t *typeInfo) unsafe.Pointer {
	to := d.upTo(firstNumber + len(d.objects))
	if to == firstNumber+len(d.objects) {
		d.objects = append(d.objects, object{array{t, 1}, reflect.MakeMap(t.Type).UnsafePointer(), true})
	}
	if to >= firstNumber {
		if o := d.objects[to-firstNumber]; o.isMap && o.of.ConvertibleTo(t.Type) {
			return o.data
		}
	}
	if to != toNil {
		d.Fail()
	}
	return nil
}
