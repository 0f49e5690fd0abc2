// Package state encodes a struct and all that it refers to, with unexported fields,
// cycles, and memory that pointers and slices share. It is the inside of cell.Auto.
//
// types.go describes a type once, and refuses one that cannot be encoded. blocks.go
// finds the memory that a value refers to, and encode.go and decode.go copy it.
// opaque.go has the few types with encodings of their own. scratch.go checks the fields
// that are left out, and diff.go compares two values for package celltest.
//
// A block is an array that pointers and slices refer to, and block 0 is the struct
// itself. Checkpoints hold the encoding, so a change to it, or to the fingerprint,
// needs a new format number and a reader for the old one.
//
//	encoding  = format:1 fingerprint:8 contents*
//	contents  = value*                     of a block
//	          | count (value value)*       of a map, sorted by the keys' bytes
//	reference = 0 | 1 | 2+number           nil, to no memory, or to a block or map
//	position  = index (field index)*       within a block
//
// Blocks and maps are numbered as they are first referred to, and their contents follow
// in that order. The first reference to a block is followed by its type and length.
// Those are all varints. A value is one of these:
//
//	number    = its bytes, little-endian; int and uint take 8
//	string    = count byte*, and so is an opaque type's own encoding
//	struct    = value* | 0                 the latter if all its memory is scratch
//	pointer   = reference [position]
//	slice     = reference [length capacity] [position]
//	map       = reference
//	interface = 0 | 1+index pointer        the index is in sourceTypes
package state

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	randv1 "math/rand"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"time"
	"unsafe"
)

const format = 1

// isScratch reports whether a field is no part of the state.
func isScratch(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("cell") == "scratch" }

// Codec encodes the values of one type.
type Codec struct {
	root array
	// types has all that the root refers to, in an order that follows from its fields.
	types       []*typeInfo
	fingerprint uint64
	// clips is set by [Value.Clipped].
	clips bool
}

// typeInfo describes a type that is no array.
type typeInfo struct {
	reflect.Type
	kind  reflect.Kind
	size  uintptr
	index int // in Codec.types
	// depth is how deeply its fields are nested. A type is deeper than any within it.
	depth int
	// minBytes is the length of its shortest encoding.
	minBytes int
	// flat is set if its memory is its encoding.
	flat, hasPointers bool

	opaque    *opaque
	fields    []field     // of a struct, except those that are scratch or have no size
	key, elem array       // of a map; a pointer and a slice have an elem
	sources   []*typeInfo // the pointers that an interface may hold
}

// array is n values in a row. Nested arrays are flattened, and other types have n = 1.
type array struct {
	of *typeInfo
	n  int
}

func (a array) size() uintptr { return a.of.size * uintptr(a.n) }

type field struct {
	array
	offset uintptr
	name   string // with its struct's, for errors
}

// The only interfaces that can travel are those within random generators, as it is
// known what they hold.
var (
	sourceInterfaces = []reflect.Type{reflect.TypeFor[rand.Source](), reflect.TypeFor[randv1.Source](), reflect.TypeFor[randv1.Source64]()}
	sourceTypes      = []reflect.Type{reflect.TypeFor[*rand.PCG](), reflect.TypeFor[*rand.ChaCha8](), reflect.TypeOf(randv1.NewSource(0))}
)

var codecs sync.Map // by reflect.Type

// For returns the codec of a type, or an error that names a field which cannot travel.
func For(t reflect.Type) (*Codec, error) {
	if known, ok := codecs.Load(t); ok {
		return known.(*Codec), nil
	}
	if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return nil, errors.New("this processor is big-endian, which needs an encoding of your own")
	}
	b := builder{known: map[reflect.Type]*typeInfo{}}
	b.root = b.array(t, t.String())
	for i := 0; i < len(b.deferred) && b.err == nil; i++ {
		b.deferred[i]()
	}
	if b.err != nil {
		return nil, b.err
	}
	sum := sha256.Sum256(b.description)
	b.fingerprint = binary.LittleEndian.Uint64(sum[:])
	codecs.Store(t, &b.Codec)
	return &b.Codec, nil
}

// builder describes a type, and every type that it refers to.
type builder struct {
	Codec
	known map[reflect.Type]*typeInfo
	// deferred describes what references lead to. That waits until the types around
	// them are complete, since it may be one of those.
	deferred []func()
	// description is hashed into the fingerprint. It has the names, kinds and order
	// of all fields, but not the names of the app's types.
	description []byte
	err         error
}

func (b *builder) describe(words ...any) { b.description = fmt.Appendln(b.description, words...) }

func (b *builder) refuse(path, why string) {
	if b.err == nil {
		b.err = fmt.Errorf("%s cannot travel with its cell: %s. Give it another type, or the tag `cell:\"scratch\"` if the cell can do without its value after a move", path, why)
	}
}

func (b *builder) array(t reflect.Type, path string) array {
	n := 1
	for ; t.Kind() == reflect.Array; t = t.Elem() {
		b.describe("array", t.Len())
		n *= t.Len()
	}
	if b.known[t] == nil {
		b.add(t, path)
	}
	b.describe("type", b.known[t].index)
	return array{b.known[t], n}
}

func (b *builder) add(rt reflect.Type, path string) {
	t := &typeInfo{Type: rt, kind: rt.Kind(), size: rt.Size(), index: len(b.types), minBytes: 1, opaque: opaques[rt]}
	b.known[rt], b.types = t, append(b.types, t)
	b.describe(t.kind)
	switch k := t.kind; {
	case t.opaque != nil:
		b.describe(rt)
		t.hasPointers = rt == reflect.TypeFor[time.Time]()
	case k == reflect.Int, k == reflect.Uint:
		t.flat = t.size == 8
	case k == reflect.Bool, k == reflect.String:
	case k <= reflect.Complex128 && k != reflect.Uintptr:
		t.flat = true
	case k == reflect.Struct && rt != reflect.TypeFor[time.Location]() && rt.PkgPath() != "unique":
		b.addFields(t, path)
	case k == reflect.Pointer, k == reflect.Slice, k == reflect.Map, slices.Contains(sourceInterfaces, rt):
		t.hasPointers = true
		b.deferred = append(b.deferred, func() { b.follow(t, path) })
	case k == reflect.Interface:
		b.refuse(path, fmt.Sprintf("the interface %v could hold any type", rt))
	default:
		b.refuse(path, fmt.Sprintf("a %v has a meaning only in its own process", rt))
	}
	if t.flat {
		t.minBytes = int(t.size)
	}
}

func (b *builder) addFields(t *typeInfo, path string) {
	flatBytes, minBytes := uintptr(0), 0
	for f := range t.Fields() {
		if isScratch(f) {
			continue
		}
		if tag, ok := f.Tag.Lookup("cell"); ok {
			b.refuse(path+"."+f.Name, fmt.Sprintf("its tag %q is unknown", tag))
		}
		b.describe("field", f.Name)
		a := b.array(f.Type, path+"."+f.Name)
		if a.size() == 0 {
			continue
		}
		t.fields = append(t.fields, field{a, f.Offset, t.String() + "." + f.Name})
		t.depth, t.hasPointers = max(t.depth, a.of.depth+1), t.hasPointers || a.of.hasPointers
		minBytes += a.n * a.of.minBytes
		if a.of.flat {
			flatBytes += a.size()
		}
	}
	b.describe("end")
	t.flat, t.minBytes = flatBytes == t.size, max(minBytes, 1)
}

// follow describes what a reference leads to.
func (b *builder) follow(t *typeInfo, path string) {
	switch t.kind {
	case reflect.Interface:
		for _, source := range sourceTypes {
			t.sources = append(t.sources, b.array(source, path).of)
		}
	case reflect.Pointer:
		t.elem = b.array(t.Elem(), path)
	case reflect.Map:
		if t.key = b.array(t.Key(), path+"[key]"); t.key.of.hasPointers {
			b.refuse(path, "a map's keys must have no pointers, and so no time.Time")
		}
		fallthrough
	default:
		t.elem = b.array(t.Elem(), path+"[]")
	}
}

// walk calls visit for each value that is no struct, in the order of the encoding and
// with the name of its field. An array that is copied as bytes takes only one call.
func (a array) walk(first unsafe.Pointer, name string, visit func(a array, p unsafe.Pointer, name string)) {
	if a.of.flat || a.of.kind == reflect.Bool {
		visit(a, first, name)
		return
	}
	for i := range a.n {
		p := unsafe.Add(first, uintptr(i)*a.of.size)
		if len(a.of.fields) == 0 {
			visit(array{a.of, 1}, p, name)
		}
		for _, f := range a.of.fields {
			f.walk(unsafe.Add(p, f.offset), f.name, visit)
		}
	}
}
