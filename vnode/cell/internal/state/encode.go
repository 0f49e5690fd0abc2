package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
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
	e := encoder{Writer: slices.Grow(out, sizeHint(blocks)), blocks: blocks, maps: map[unsafe.Pointer]int{}}
	e.Byte(format)
	e.Word(c.fingerprint)
	if c.root.size() > 0 {
		e.enqueue(blockAt(e.blocks, root))
	}
	for i := 0; i < len(e.queue) && e.err == nil; i++ {
		e.queue[i]()
	}
	return e.Writer, e.err
}

// sizeHint keeps a growing buffer from copying the large slices again.
func sizeHint(blocks []block) (size int) {
	const perReference = 32
	for _, b := range blocks {
		size += perReference * len(b.references)
		for _, run := range b.runs() {
			size += run.len * int(run.of.size)
		}
	}
	return size
}

func appendCount(out []byte, n int) []byte { return binary.AppendUvarint(out, uint64(n)) }

func bytesAt(p unsafe.Pointer, size uintptr) []byte { return unsafe.Slice((*byte)(p), size) }

type encoder struct {
	wire.Writer
	blocks []block
	maps   map[unsafe.Pointer]int // their numbers
	// queue writes the contents of each block and map, by its number.
	queue []func()
	err   error
}

func (e *encoder) enqueue(b *block) {
	b.number = len(e.queue)
	e.queue = append(e.queue, func() {
		runs := b.runs()
		e.Count(len(runs))
		for _, run := range runs {
			e.Count(run.of.index)
			e.Writer, _ = b.appendPosition(e.Writer, run) // findBlocks has checked it
			e.Count(run.len)
			e.values(array{run.of, run.len}, run.data)
		}
	})
}

func (e *encoder) values(a array, first unsafe.Pointer) {
	if a.of.flat || a.of.kind == reflect.Bool {
		e.Writer = append(e.Writer, bytesAt(first, a.size())...)
		return
	}
	for i := range a.n {
		e.value(a.of, unsafe.Add(first, uintptr(i)*a.of.size))
	}
}

func (e *encoder) value(t *typeInfo, p unsafe.Pointer) {
	if t.opaque != nil {
		data, err := t.opaque.encode(p)
		e.Bytes(data)
		e.err = cmp.Or(e.err, err)
		return
	}
	switch t.kind {
	case reflect.Int:
		e.Word(uint64(*(*int)(p)))
	case reflect.Uint:
		e.Word(uint64(*(*uint)(p)))
	case reflect.String:
		e.Text(*(*string)(p))
	case reflect.Struct:
		for _, f := range t.fields {
			if f.size() > 0 {
				e.values(f.array, unsafe.Add(p, f.offset))
			}
		}
	case reflect.Interface:
		index, source := sourceAt(t, p)
		if e.Count(1 + index); index >= 0 {
			e.reference(t.sources[index], unsafe.Pointer(&source))
		}
	case reflect.Map:
		e.mapReference(t, *(*unsafe.Pointer)(p))
	default:
		e.reference(t, p)
	}
}

// reference writes the pointer or slice at p.
func (e *encoder) reference(t *typeInfo, p unsafe.Pointer) {
	x := extentOf(t, p)
	var b *block
	switch {
	case x.data == nil:
		e.Count(toNil)
		return
	case x.empty():
		e.Count(toNoMemory)
	default:
		if b = blockAt(e.blocks, x.data); b.number >= 0 {
			e.Count(firstNumber + b.number)
			break
		}
		e.enqueue(b)
		e.Count(firstNumber + b.number)
		e.Count(b.of.index)
		e.Count(b.n)
	}
	if t.kind == reflect.Slice {
		e.Count((*sliceHeader)(p).len)
		e.Count((*sliceHeader)(p).cap)
	}
	if b != nil {
		e.Writer, _ = b.appendPosition(e.Writer, x) // findBlocks has checked it
	}
}

func (e *encoder) mapReference(t *typeInfo, m unsafe.Pointer) {
	if m == nil {
		e.Count(toNil)
		return
	}
	if _, known := e.maps[m]; !known {
		e.maps[m] = len(e.queue)
		e.queue = append(e.queue, func() { e.mapContents(t, m) })
	}
	e.Count(firstNumber + e.maps[m])
}

func (e *encoder) mapContents(t *typeInfo, m unsafe.Pointer) {
	type entry struct {
		key   []byte
		value unsafe.Pointer
	}
	keys, values := entries(t, unsafe.Pointer(&m))
	sorted := make([]entry, keys.Len())
	var keyed encoder // keys refer to nothing
	for i := range sorted {
		start := len(keyed.Writer)
		keyed.values(t.key, keys.Index(i).Addr().UnsafePointer())
		sorted[i] = entry{keyed.Writer[start:], values.Index(i).Addr().UnsafePointer()}
	}
	e.err = cmp.Or(e.err, keyed.err)
	slices.SortFunc(sorted, func(a, b entry) int { return bytes.Compare(a.key, b.key) })
	e.Count(len(sorted))
	for _, entry := range sorted {
		e.Writer = append(e.Writer, entry.key...)
		e.values(t.elem, entry.value)
	}
}
