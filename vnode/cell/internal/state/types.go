// Package state encodes a struct and all that it refers to, with unexported fields,
// cycles, and memory that pointers and slices share.
//
// Memory travels in blocks. A block is an array that some pointers and slices refer
// to, and block 0 is the struct itself. Checkpoints hold the encoding, so a change to
// it, or to how the fingerprint is summed, takes a new format and a reader for the old.
//
//	encoding  = format:1 fingerprint:8 contents*
//	contents  = count run*                 of a block
//	          | count (value value)*       of a map, sorted by the keys' bytes
//	run       = type position count value*
//	position  = index (field index)*       down to the type that is wanted
//	reference = 0 | 1 | 2+number           nil, to no memory, or to a block or map
//
// Blocks and maps are numbered as they are first referred to, and their contents follow
// in that order. The first reference to a block is followed by its type and length.
// Those are all varints. A value is one of these:
//
//	number    = its bytes, little-endian; int and uint take 8
//	string    = count byte*, and so is an opaque type's own encoding
//	struct    = value*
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
}

// typeInfo describes a type that is no array.
type typeInfo struct {
	reflect.Type
	kind  reflect.Kind
	size  uintptr
	index int // in Codec.types
	// depth is how deeply its fields are nested. A type is deeper than any within it.
	depth int
	// flat is set if its memory is its encoding, and refers if it leads to other memory.
	flat, refers bool

	opaque    *opaque
	fields    []field     // of a struct, without the scratch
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

type builder struct {
	Codec
	known map[reflect.Type]*typeInfo
	// deferred describes what references lead to. That waits until the types around
	// them are complete, since it may be one of those.
	deferred []func()
	// description has the names, kinds and order of all fields, but no type's name.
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
	t := &typeInfo{Type: rt, kind: rt.Kind(), size: rt.Size(), index: len(b.types), opaque: opaques[rt]}
	b.known[rt], b.types = t, append(b.types, t)
	b.describe(t.kind)
	switch k := t.kind; {
	case t.opaque != nil:
		b.describe(t.opaque.name)
	case k == reflect.Int, k == reflect.Uint:
		t.flat = t.size == 8
	case k == reflect.Bool, k == reflect.String:
	case k <= reflect.Complex128 && k != reflect.Uintptr:
		t.flat = true
	case k == reflect.Struct && rt != reflect.TypeFor[time.Location]() && rt.PkgPath() != "unique":
		b.addFields(t, path)
	case k == reflect.Pointer, k == reflect.Slice, k == reflect.Map, slices.Contains(sourceInterfaces, rt):
		t.refers = true
		b.deferred = append(b.deferred, func() { b.follow(t, path) })
	case k == reflect.Interface:
		b.refuse(path, fmt.Sprintf("the interface %v could hold any type", rt))
	default:
		b.refuse(path, fmt.Sprintf("a %v has a meaning only in its own process", rt))
	}
}

func (b *builder) addFields(t *typeInfo, path string) {
	var flatBytes uintptr
	for f := range t.Fields() {
		if isScratch(f) {
			continue
		}
		if tag, ok := f.Tag.Lookup("cell"); ok {
			b.refuse(path+"."+f.Name, fmt.Sprintf("its tag %q is unknown", tag))
		}
		b.describe("field", f.Name)
		a := b.array(f.Type, path+"."+f.Name)
		t.fields = append(t.fields, field{a, f.Offset, t.String() + "." + f.Name})
		t.depth, t.refers = max(t.depth, a.of.depth+1), t.refers || a.of.refers
		if a.of.flat {
			flatBytes += a.size()
		}
	}
	b.describe("end")
	t.flat = flatBytes == t.size
}

func (b *builder) follow(t *typeInfo, path string) {
	switch t.kind {
	case reflect.Interface:
		for _, source := range sourceTypes {
			t.sources = append(t.sources, b.array(source, path).of)
		}
	case reflect.Pointer:
		t.elem = b.array(t.Elem(), path)
	case reflect.Map:
		if t.key = b.array(t.Key(), path+"[key]"); t.key.of.refers {
			b.refuse(path, "a map's keys must have no pointers, which have no order")
		}
		fallthrough
	default:
		t.elem = b.array(t.Elem(), path+"[]")
	}
}
