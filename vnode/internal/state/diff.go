package state

import (
	"bytes"
	"fmt"
	"reflect"
	"time"
	"unsafe"
)

// Diff describes a field that differs between a value and its decoded copy, or
// returns "". The field's name begins at the innermost C, an interface type.
//
// It allows what encodings commonly do: nil equals empty, and any NaN another. Of
// funcs and channels it compares only whether they are nil. It skips scratch fields.
func Diff[C any](before, after C) string {
	d := differ{root: reflect.TypeFor[C](), seen: map[references]bool{}}
	d.add(reflect.ValueOf(&before).Elem(), reflect.ValueOf(&after).Elem(), nil)
	for ; len(d.queue) > 0; d.queue = d.queue[1:] {
		if p := d.queue[0]; !d.compare(p.a, p.b, p.path) {
			return fmt.Sprintf("%v is %s, and %s after a round trip", p.path, show(p.a), show(p.b))
		}
	}
	return ""
}

// differ cannot share the encoder's walk, since it must take any type.
type differ struct {
	root  reflect.Type
	queue []pair
	seen  map[references]bool
}

// pair has addressable values, which is what lets it read unexported fields. b is
// invalid for a key that the copy of a map lacks.
type pair struct {
	a, b reflect.Value
	path *path
}

type references struct {
	a, b unsafe.Pointer
	len  int
	t    reflect.Type
}

// path is formatted only when a difference is found.
type path struct {
	parent *path
	format string
	step   any
}

func (p *path) String() string {
	if p == nil {
		return ""
	}
	return p.parent.String() + fmt.Sprintf(p.format, p.step)
}

func show(v reflect.Value) string {
	switch k := v.Kind(); {
	case k == reflect.Invalid:
		return "missing"
	case k == reflect.Slice, k == reflect.Map:
		return fmt.Sprintf("of length %d", v.Len())
	case k == reflect.Interface && !v.IsNil():
		return "a " + v.Elem().Type().String()
	case k == reflect.String:
		return fmt.Sprintf("%.60q", v)
	case k <= reflect.Array, k == reflect.Struct:
		return fmt.Sprintf("%.60s", fmt.Sprint(v))
	case v.IsNil():
		return "nil"
	}
	return "set"
}

func addressable(v reflect.Value) reflect.Value {
	clone := reflect.New(v.Type()).Elem()
	clone.Set(v)
	return clone
}

// exported returns a field's value without the limits that reflect puts on an unexported one.
func exported(v reflect.Value) reflect.Value {
	return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
}

func (d *differ) add(a, b reflect.Value, at *path) { d.queue = append(d.queue, pair{a, b, at}) }

// skip reports whether two references are to the same memory, or have been met before.
func (d *differ) skip(a, b reflect.Value, length int) bool {
	r := references{a.UnsafePointer(), b.UnsafePointer(), length, a.Type()}
	met := d.seen[r]
	d.seen[r] = true
	return met || r.a == r.b
}

// compare reports whether two values are equal on their surface, and queues what lies within.
func (d *differ) compare(a, b reflect.Value, at *path) bool {
	switch k := a.Kind(); {
	case !b.IsValid(), (k == reflect.Slice || k == reflect.Map) && a.Len() != b.Len():
		return false
	case a.Type() == reflect.TypeFor[time.Time]():
		return a.Interface().(time.Time).Equal(b.Interface().(time.Time))
	case opaques[a.Type()] != nil:
		encode := opaques[a.Type()].encode
		return bytes.Equal(encode(a.Addr().UnsafePointer()), encode(b.Addr().UnsafePointer()))
	case k == reflect.Struct:
		for f, value := range a.Fields() {
			if !isScratch(f) {
				d.add(exported(value), exported(b.Field(f.Index[0])), &path{at, ".%v", f.Name})
			}
		}
	case k == reflect.Array, k == reflect.Slice:
		d.compareElements(a, b, at)
	case k == reflect.Map:
		d.addEntries(a, b, at)
	case k == reflect.String, k <= reflect.Complex128:
		return a.Equal(b) || !a.Equal(a) && !b.Equal(b) //nolint:gocritic // only a NaN is not itself
	case a.IsNil() || b.IsNil():
		return a.IsNil() == b.IsNil()
	case k == reflect.Pointer && !d.skip(a, b, 1):
		d.add(a.Elem(), b.Elem(), at)
	case k == reflect.Interface:
		if a.Elem().Type() != b.Elem().Type() {
			return false
		}
		if a.Type() == d.root {
			at = &path{format: "%v", step: reflect.Indirect(a.Elem()).Type()}
		}
		d.add(addressable(a.Elem()), addressable(b.Elem()), at)
	}
	return true
}

func (d *differ) compareElements(a, b reflect.Value, at *path) {
	// Equal bytes are equal values, and are much quicker to compare.
	memory := func(v reflect.Value) []byte {
		return bytesAt(v.Index(0).Addr().UnsafePointer(), uintptr(v.Len())*v.Type().Elem().Size())
	}
	if a.Len() == 0 || a.Kind() == reflect.Slice && d.skip(a, b, a.Len()) || bytes.Equal(memory(a), memory(b)) {
		return
	}
	for i := range a.Len() {
		if at := (&path{at, "[%v]", i}); !d.compare(a.Index(i), b.Index(i), at) {
			d.add(a.Index(i), b.Index(i), at) // to be reported
			return
		}
	}
}

func (d *differ) addEntries(a, b reflect.Value, at *path) {
	if d.skip(a, b, 0) {
		return
	}
	// A key that has a pointer or a NaN cannot be looked up in the copy.
	keys, err := For(a.Type().Key())
	plain := err == nil && !keys.root.of.hasPointers
	for key, value := range a.Seq2() {
		if other := b.MapIndex(key); other.IsValid() {
			d.add(addressable(value), addressable(other), &path{at, "[%v]", key})
		} else if plain && a.MapIndex(key).IsValid() {
			d.add(value, other, &path{at, "[%v]", key})
		}
	}
}
