package state

import (
	"bytes"
	"reflect"
	"slices"
	"unsafe"

	"github.com/phx-grid/phx/internal/wire"
)

// The references that are no block's or map's number.
const (
	toNil = iota
	toNoMemory
	firstNumber
)

// Append appends the encoding of the value at root.
func (c *Codec) Append(out []byte, root unsafe.Pointer) ([]byte, error) {
	blocks, err := c.findBlocks(root)
	if err != nil {
		return nil, err
	}
	// An estimate of the size keeps a growing buffer from copying large slices again.
	const perBlock = 32
	size := perBlock * len(blocks)
	for _, b := range blocks {
		size += int(b.size())
	}
	e := encoder{Writer: slices.Grow(out, size), blocks: blocks, clips: c.clips, numbers: map[unsafe.Pointer]int{root: 0}}
	e.Byte(format)
	e.Word(c.fingerprint)
	e.contents = []func(){func() { e.values(c.root, root) }}
	for i := 0; i < len(e.contents); i++ { //nolint:intrange // it grows meanwhile
		e.contents[i]()
	}
	return e.Writer, nil
}

func bytesAt(p unsafe.Pointer, size uintptr) []byte { return unsafe.Slice((*byte)(p), size) }

type encoder struct {
	wire.Writer
	blocks []region
	clips  bool
	// numbers has the blocks and maps that have been referred to, by their addresses.
	// contents has, by those numbers, the function that writes each one.
	numbers  map[unsafe.Pointer]int
	contents []func()
}

func (e *encoder) values(a array, first unsafe.Pointer) { a.walk(first, "", e.visit) }

func (e *encoder) visit(a array, p unsafe.Pointer, _ string) {
	if e.clips {
		p = clipped(a.of, p)
	}
	switch t := a.of; {
	case t.flat, t.kind == reflect.Bool:
		e.Writer = append(e.Writer, bytesAt(p, a.size())...)
	case t.opaque != nil:
		e.Bytes(t.opaque.encode(p))
	case t.kind == reflect.Int: // of 32 bits, or it would be flat
		e.Word(uint64(*(*int)(p)))
	case t.kind == reflect.Uint:
		e.Word(uint64(*(*uint)(p)))
	case t.kind == reflect.String:
		e.Text(*(*string)(p))
	case t.kind == reflect.Interface:
		index, source := sourceAt(t, p)
		if e.Count(1 + index); index >= 0 {
			e.reference(t.sources[index], unsafe.Pointer(&source))
		}
	case t.kind == reflect.Struct, *(*unsafe.Pointer)(p) == nil: // a struct comes here if it is all scratch
		e.Count(toNil)
	case t.kind == reflect.Map:
		e.number(*(*unsafe.Pointer)(p), func() { e.mapContents(t, valueAt(t, p)) })
	default:
		e.reference(t, p)
	}
}

// number writes the reference to a block or a map, and reports whether it is the first.
func (e *encoder) number(of unsafe.Pointer, contents func()) (first bool) {
	number, known := e.numbers[of]
	if !known {
		number = len(e.contents)
		e.numbers[of], e.contents = number, append(e.contents, contents)
	}
	e.Count(firstNumber + number)
	return !known
}

// reference writes the pointer or slice at p.
func (e *encoder) reference(t *typeInfo, p unsafe.Pointer) {
	r := regionOf(t, p, "")
	block, hasMemory := overlapping(e.blocks, r.data, r.size())
	switch {
	case r.data == nil:
		e.Count(toNil)
	case !hasMemory:
		e.Count(toNoMemory)
	case e.number(block.data, func() { e.values(block.array, block.data) }):
		e.Count(block.of.index)
		e.Count(block.n)
	}
	if t.kind == reflect.Slice {
		e.Count((*sliceHeader)(p).len)
		e.Count((*sliceHeader)(p).cap)
	}
	if hasMemory {
		e.Writer, _ = appendPosition(e.Writer, block, r) // findBlocks has checked it
	}
}

func (e *encoder) mapContents(t *typeInfo, m reflect.Value) {
	type entry struct {
		key   []byte
		value unsafe.Pointer
	}
	keys, values := entries(m)
	sorted := make([]entry, keys.Len())
	var keyEncoder encoder // keys refer to nothing
	for i := range sorted {
		start := len(keyEncoder.Writer)
		keyEncoder.values(t.key, keys.Index(i).Addr().UnsafePointer())
		sorted[i] = entry{keyEncoder.Writer[start:], values.Index(i).Addr().UnsafePointer()}
	}
	slices.SortFunc(sorted, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	e.Count(len(sorted))
	for _, entry := range sorted {
		e.Writer = append(e.Writer, entry.key...)
		e.values(t.elem, entry.value)
	}
}
