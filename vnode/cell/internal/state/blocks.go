package state

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"sort"
	"unsafe"
)

// sliceHeader is the memory of any slice.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// extent is the memory behind a pointer or a slice. It counts values of a type that
// is no array.
type extent struct {
	sliceHeader
	of *typeInfo
}

func (x extent) start() uintptr { return uintptr(x.data) }

func (x extent) after(n int) uintptr { return x.start() + uintptr(n)*x.of.size }

func (x extent) empty() bool { return x.after(x.cap) == x.start() }

// extentOf returns what the pointer or slice at p refers to.
func extentOf(t *typeInfo, p unsafe.Pointer) extent {
	h := sliceHeader{*(*unsafe.Pointer)(p), 1, 1}
	if t.kind == reflect.Slice {
		h = *(*sliceHeader)(p)
	}
	return extent{sliceHeader{h.data, h.len * t.elem.n, h.cap * t.elem.n}, t.elem.of}
}

// reference is an extent, with the field that it was found in.
type reference struct {
	extent
	field string
}

// block is references that overlap, in the order of their addresses.
type block struct {
	array
	data       unsafe.Pointer
	references []reference
	number     int // in the encoding, or -1 before it has one
}

// walker finds all the memory that a value refers to. It keeps a queue, as a linked
// list may be longer than the stack is deep.
type walker struct {
	references []reference
	queue      []reference
	seen       map[extent]bool
	err        error
}

// findBlocks returns the blocks in the order of their addresses.
func (c *Codec) findBlocks(root unsafe.Pointer) ([]block, error) {
	w := walker{seen: map[extent]bool{}}
	whole := reference{extent{sliceHeader{root, c.root.n, c.root.n}, c.root.of}, c.root.of.String()}
	w.refer(whole)
	for ; len(w.queue) > 0 && w.err == nil; w.queue = w.queue[1:] {
		r := w.queue[0]
		w.walk(array{r.of, r.len}, r.data, r.field)
	}
	if w.err != nil {
		return nil, w.err
	}
	// Of those that begin together, the one that contains the others comes first.
	slices.SortFunc(w.references, func(a, b reference) int {
		return cmp.Or(cmp.Compare(a.start(), b.start()), b.of.depth-a.of.depth, b.len-a.len)
	})
	var blocks []block
	for rest := w.references; len(rest) > 0; {
		b, err := firstBlock(rest)
		if err != nil {
			return nil, err
		}
		if slices.Contains(b.references, whole) && b.array != c.root {
			return nil, fmt.Errorf("the %s is part of a larger value that it refers to: allocate each cell on its own", whole.field)
		}
		blocks, rest = append(blocks, b), rest[len(b.references):]
	}
	return blocks, nil
}

// blockAt returns the block that has an address, or nil.
func blockAt(blocks []block, p unsafe.Pointer) *block {
	i := sort.Search(len(blocks), func(i int) bool { return uintptr(blocks[i].data)+blocks[i].size() > uintptr(p) })
	if i == len(blocks) || uintptr(blocks[i].data) > uintptr(p) {
		return nil
	}
	return &blocks[i]
}

// firstBlock joins the first of some sorted references to all that overlap it.
func firstBlock(sorted []reference) (block, error) {
	outer, end, n := sorted[0], sorted[0].after(sorted[0].cap), 1
	for ; n < len(sorted) && sorted[n].start() < end; n++ {
		if end = max(end, sorted[n].after(sorted[n].cap)); sorted[n].of.depth > outer.of.depth {
			outer = sorted[n]
		}
	}
	b := block{array{outer.of, int((end - sorted[0].start()) / outer.of.size)}, sorted[0].data, sorted[:n], -1}
	var scratch [16]byte
	for _, r := range b.references {
		if _, ok := b.appendPosition(scratch[:0], r.extent); !ok {
			return b, fmt.Errorf("%s cannot travel with its cell: it shares memory with %s as another type, or points into a scratch field", r.field, outer.field)
		}
	}
	return b, nil
}

// appendPosition appends the way from the block down to an extent, if there is one.
func (b *block) appendPosition(out []byte, x extent) (_ []byte, ok bool) {
	for in, offset := b.array, x.start()-uintptr(b.data); ; {
		index, within := offset/in.of.size, offset%in.of.size
		if out = appendCount(out, int(index)); in.of == x.of {
			return out, within == 0 && int(index)+x.cap <= in.n
		}
		i := slices.IndexFunc(in.of.fields, func(f field) bool { return f.offset <= within && within < f.offset+f.size() })
		if i < 0 {
			return out, false
		}
		out, in, offset = appendCount(out, i), in.of.fields[i].array, within-in.of.fields[i].offset
	}
}

// runs returns the parts of the block that some reference has within its length.
func (b *block) runs() (runs []extent) {
	covered := uintptr(b.data)
	for _, r := range b.references {
		if end := r.after(r.len); r.len > 0 && end > covered {
			skip := max(covered, r.start()) - r.start()
			n := r.len - int(skip/r.of.size)
			runs, covered = append(runs, extent{sliceHeader{unsafe.Add(r.data, skip), n, n}, r.of}), end
		}
	}
	return runs
}

func (w *walker) refer(r reference) {
	if r.data == nil || r.empty() || w.seen[r.extent] {
		return
	}
	if w.references = append(w.references, r); r.of.refers {
		w.seen[r.extent], w.queue = true, append(w.queue, r)
	}
}

func (w *walker) walk(a array, first unsafe.Pointer, field string) {
	t := a.of
	for i := 0; i < a.n && t.refers; i++ {
		switch p := unsafe.Add(first, uintptr(i)*t.size); t.kind {
		case reflect.Struct:
			for _, f := range t.fields {
				if f.of.refers {
					w.walk(f.array, unsafe.Add(p, f.offset), f.name)
				}
			}
		case reflect.Map:
			w.walkMap(t, p, field)
		case reflect.Interface:
			if index, source := sourceAt(t, p); index >= 0 {
				w.walk(array{t.sources[index], 1}, unsafe.Pointer(&source), field)
			} else if v := valueAt(t, p); !v.IsNil() {
				w.err = fmt.Errorf("%s cannot travel with its cell: it holds a %v, which is none of the sources of math/rand", field, v.Elem().Type())
			}
		default:
			w.refer(reference{extentOf(t, p), field})
		}
	}
}

func (w *walker) walkMap(t *typeInfo, p unsafe.Pointer, field string) {
	identity := extent{sliceHeader{data: *(*unsafe.Pointer)(p)}, t}
	if !t.elem.of.refers || w.seen[identity] {
		return
	}
	w.seen[identity] = true
	_, values := entries(t, p)
	n := values.Len() * t.elem.n
	w.queue = append(w.queue, reference{extent{sliceHeader{values.UnsafePointer(), n, n}, t.elem.of}, field})
}

func valueAt(t *typeInfo, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t.Type, p).Elem() }

// entries copies the map at p into two slices, as its own memory has no addresses.
func entries(t *typeInfo, p unsafe.Pointer) (keys, values reflect.Value) {
	m := valueAt(t, p)
	keys = reflect.MakeSlice(reflect.SliceOf(t.Key()), m.Len(), m.Len())
	values = reflect.MakeSlice(reflect.SliceOf(t.Elem()), m.Len(), m.Len())
	for i, entry := 0, m.MapRange(); entry.Next(); i++ {
		keys.Index(i).SetIterKey(entry)
		values.Index(i).SetIterValue(entry)
	}
	return keys, values
}

// sourceAt returns which of sourceTypes the interface at p holds, or -1.
func sourceAt(t *typeInfo, p unsafe.Pointer) (index int, source unsafe.Pointer) {
	held := valueAt(t, p).Elem()
	if !held.IsValid() || !slices.Contains(sourceTypes, held.Type()) {
		return -1, nil
	}
	return slices.Index(sourceTypes, held.Type()), held.UnsafePointer()
}
