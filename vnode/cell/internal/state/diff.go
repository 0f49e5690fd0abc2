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
// funcs and channels it compares only whether they are nil. It skips scratch fields,
// and a C that is [Encoded], which forgets nothing.
func Diff[C any](before, after C) string {
	d := differ{root: reflect.TypeFor[C](), seen: map[visit]bool{}}
	d.queue = []pair{{reflect.ValueOf(&before).Elem(), reflect.ValueOf(&after).Elem(), nil}}
	for ; len(d.queue) > 0; d.queue = d.queue[1:] {
		if p := d.queue[0]; !d.compare(p) {
			return fmt.Sprintf("%v is %s, and %s after a round trip", p.path, show(p.a), show(p.b))
		}
	}
	return ""
}

type differ struct {
	root  reflect.Type
	queue []pair
	seen  map[visit]bool
}

// pair has addressable values, which is what lets it read unexported fields.
type pair struct {
	a, b reflect.Value
	path *path
}

type visit struct {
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
	case k == reflect.Slice, k == reflect.Map:
		return fmt.Sprintf("of length %d", v.Len())
	case k == reflect.Interface && !v.IsNil():
		return "a " + v.Elem().Type().String()
	case k == reflect.String:
		return fmt.Sprintf("%.60q", v)
	case k <= reflect.Complex128, k == reflect.Struct:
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

func (d *differ) add(a, b reflect.Value, path *path) { d.queue = append(d.queue, pair{a, b, path}) }

// settled reports whether two references are to the same memory, or have been met before.
func (d *differ) settled(a, b reflect.Value, length int) bool {
	v := visit{a.UnsafePointer(), b.UnsafePointer(), length, a.Type()}
	met := d.seen[v]
	d.seen[v] = true
	return met || v.a == v.b
}

// compare reports whether a pair is equal on its surface, and queues what lies within.
func (d *differ) compare(p pair) bool {
	a, b := p.a, p.b
	if o := opaques[a.Type()]; o != nil {
		if t, ok := reflect.TypeAssert[time.Time](a); ok {
			return t.Equal(b.Interface().(time.Time))
		}
		x, _ := o.encode(a.Addr().UnsafePointer()) // none of them fails
		y, _ := o.encode(b.Addr().UnsafePointer())
		return bytes.Equal(x, y)
	}
	switch a.Kind() {
	case reflect.Struct:
		d.addFields(p)
	case reflect.Array, reflect.Slice:
		return d.compareElements(p)
	case reflect.Map:
		return d.compareMaps(p)
	case reflect.Pointer:
		if !a.IsNil() && !b.IsNil() && !d.settled(a, b, 1) {
			d.add(a.Elem(), b.Elem(), p.path)
		}
		return a.IsNil() == b.IsNil()
	case reflect.Interface:
		return d.compareInterfaces(p)
	case reflect.Func, reflect.Chan, reflect.UnsafePointer:
		return a.IsNil() == b.IsNil()
	default:
		return a.Equal(b) || !a.Equal(a) && !b.Equal(b) //nolint:gocritic // only a NaN is not itself
	}
	return true
}

func (d *differ) addFields(p pair) {
	open := func(v reflect.Value, f reflect.StructField) reflect.Value {
		return reflect.NewAt(f.Type, unsafe.Add(v.Addr().UnsafePointer(), f.Offset)).Elem()
	}
	for f := range p.a.Type().Fields() {
		if !isScratch(f) {
			d.add(open(p.a, f), open(p.b, f), &path{p.path, ".%v", f.Name})
		}
	}
}

func (d *differ) compareElements(p pair) bool {
	a, b, n := p.a, p.b, p.a.Len()
	if n != b.Len() || n == 0 || a.Kind() == reflect.Slice && d.settled(a, b, n) {
		return n == b.Len()
	}
	// Equal bytes are equal values, and are much quicker to compare.
	memory := func(v reflect.Value) []byte {
		return bytesAt(v.Index(0).Addr().UnsafePointer(), uintptr(n)*v.Type().Elem().Size())
	}
	if bytes.Equal(memory(a), memory(b)) {
		return true
	}
	for i := range n {
		element := pair{a.Index(i), b.Index(i), &path{p.path, "[%v]", i}}
		if !d.compare(element) {
			d.queue = append(d.queue, element) // to be reported
			break
		}
	}
	return true
}

func (d *differ) compareMaps(p pair) bool {
	if p.a.Len() != p.b.Len() || d.settled(p.a, p.b, 0) {
		return p.a.Len() == p.b.Len()
	}
	// A key that has a pointer or a NaN cannot be looked up in the copy.
	keys, err := For(p.a.Type().Key())
	plain := err == nil && !keys.root.of.refers
	for key, value := range p.a.Seq2() {
		if other := p.b.MapIndex(key); other.IsValid() {
			d.add(addressable(value), addressable(other), &path{p.path, "[%v]", key})
		} else if plain && p.a.MapIndex(key).IsValid() {
			d.add(reflect.ValueOf(present(true)), reflect.ValueOf(present(false)), &path{p.path, "[%v]", key})
		}
	}
	return true
}

// present stands in for the value of a key that one map lacks.
type present bool

func (p present) String() string {
	if p {
		return "set"
	}
	return "missing"
}

func (d *differ) compareInterfaces(p pair) bool {
	a, b := p.a.Elem(), p.b.Elem()
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return !a.IsValid() && !b.IsValid()
	}
	if p.a.Type() == d.root {
		if _, ok := reflect.TypeAssert[interface{ encoded() }](a); ok {
			return true
		}
		p.path = &path{format: "%v", step: reflect.Indirect(a).Type()}
	}
	d.add(addressable(a), addressable(b), p.path)
	return true
}

// Encoded marks a type that embeds it as encoded by a [Codec].
type Encoded struct{}

func (Encoded) encoded() {}
