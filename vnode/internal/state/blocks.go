package state

import (
	"cmp"
	"encoding/binary"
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

// region is the memory behind a pointer, or behind a slice up to its capacity.
// A block is a region too: the union of those that overlap.
type region struct {
	array
	data  unsafe.Pointer
	field string // that refers to it, for errors
}

func (r region) start() uintptr { return uintptr(r.data) }

func (r region) end() uintptr { return r.start() + r.size() }

// clipped returns a copy of the slice at p without its spare capacity, or p if that is a pointer.
func clipped(t *typeInfo, p unsafe.Pointer) unsafe.Pointer {
	if t.kind != reflect.Slice {
		return p
	}
	var short sliceHeader
	if s := (*sliceHeader)(p); s.len > 0 {
		short = sliceHeader{s.data, s.len, s.len}
	}
	return unsafe.Pointer(&short)
}

// regionOf returns what the pointer or slice at p refers to.
func regionOf(t *typeInfo, p unsafe.Pointer, field string) region {
	r := region{t.elem, *(*unsafe.Pointer)(p), field}
	if t.kind == reflect.Slice {
		r.n *= (*sliceHeader)(p).cap
	}
	return r
}

// findBlocks returns the blocks of the value at root, in the order of their addresses.
func (c *Codec) findBlocks(root unsafe.Pointer) (blocks []region, _ error) {
	rest, err := c.findRegions(root)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rest, func(a, b region) int { return cmp.Compare(a.start(), b.start()) })
	for len(rest) > 0 {
		// A block is an array of the outermost type among its regions.
		outer, end, n := rest[0], rest[0].end(), 1
		for ; n < len(rest) && rest[n].start() < end; n++ {
			if end = max(end, rest[n].end()); rest[n].of.depth > outer.of.depth {
				outer = rest[n]
			}
		}
		block := region{array{outer.of, int((end - rest[0].start()) / outer.of.size)}, rest[0].data, outer.field}
		var buf [16]byte
		for _, r := range rest[:n] {
			if _, ok := appendPosition(buf[:0], block, r); !ok {
				return nil, fmt.Errorf("%s cannot travel with its cell: it shares memory with %s as another type, or points into a scratch field", r.field, block.field)
			}
		}
		blocks, rest = append(blocks, block), rest[n:]
	}
	if b, ok := overlapping(blocks, root, c.root.size()); ok && b.array != c.root {
		return nil, fmt.Errorf("the %v is part of a larger value that it refers to: allocate each cell on its own", c.root.of)
	}
	return blocks, nil
}

// overlapping returns the first block that has any of the size bytes at p.
func overlapping(blocks []region, p unsafe.Pointer, size uintptr) (region, bool) {
	i := sort.Search(len(blocks), func(i int) bool { return blocks[i].end() > uintptr(p) })
	if size == 0 || i == len(blocks) || blocks[i].start() >= uintptr(p)+size {
		return region{}, false
	}
	return blocks[i], true
}

// appendPosition appends the indexes and fields that lead from a block to a region
// within it. It fails if the block has no array of the region's type there.
func appendPosition(out []byte, block, r region) (_ []byte, ok bool) {
	for in, offset := block.array, r.start()-block.start(); ; {
		index, within := offset/in.of.size, offset%in.of.size
		if out = binary.AppendUvarint(out, uint64(index)); in.of == r.of {
			return out, within == 0 && int(index)+r.n <= in.n
		}
		i := slices.IndexFunc(in.of.fields, func(f field) bool { return f.offset <= within && within < f.offset+f.size() })
		if i < 0 {
			return out, false
		}
		out, in, offset = binary.AppendUvarint(out, uint64(i)), in.of.fields[i].array, within-in.of.fields[i].offset
	}
}

// finder collects all the regions that a value refers to.
type finder struct {
	found []region
	// queue has those that are yet to be searched for pointers. Recursion would
	// overflow the stack on a long linked list.
	queue []region
	// searched has the most values of a type that were searched before an address.
	// The rows of an array all have their capacity up to its end, and this keeps each
	// from searching the later rows again.
	searched map[regionEnd]int
	maps     map[unsafe.Pointer]bool
	clips    bool
	err      error
}

type regionEnd struct {
	of  *typeInfo
	end uintptr
}

func (c *Codec) findRegions(root unsafe.Pointer) ([]region, error) {
	f := finder{searched: map[regionEnd]int{}, maps: map[unsafe.Pointer]bool{}, clips: c.clips}
	f.add(region{c.root, root, c.root.of.String()})
	for ; len(f.queue) > 0; f.queue = f.queue[1:] {
		r := f.queue[0]
		r.walk(r.data, r.field, f.visit)
	}
	return f.found, f.err
}

func (f *finder) add(r region) {
	if r.data == nil || r.size() == 0 {
		return
	}
	f.found = append(f.found, r)
	if key := (regionEnd{r.of, r.end()}); r.of.hasPointers && r.n > f.searched[key] {
		f.searched[key], r.n = r.n, r.n-f.searched[key]
		f.queue = append(f.queue, r)
	}
}

func (f *finder) visit(a array, p unsafe.Pointer, field string) {
	switch t := a.of; t.kind {
	case reflect.Pointer, reflect.Slice:
		if f.clips {
			p = clipped(t, p)
		}
		f.add(regionOf(t, p, field))
	case reflect.Map:
		if m := *(*unsafe.Pointer)(p); t.elem.of.hasPointers && !f.maps[m] {
			f.maps[m] = true
			_, values := entries(valueAt(t, p))
			f.queue = append(f.queue, region{array{t.elem.of, values.Len() * t.elem.n}, values.UnsafePointer(), field})
		}
	case reflect.Interface:
		if index, source := sourceAt(t, p); index >= 0 {
			f.add(region{t.sources[index].elem, source, field})
		} else if v := valueAt(t, p); !v.IsNil() {
			f.err = fmt.Errorf("%s cannot travel with its cell: it holds a %v, which is none of the sources of math/rand", field, v.Elem().Type())
		}
	default:
	}
}

func valueAt(t *typeInfo, p unsafe.Pointer) reflect.Value { return reflect.NewAt(t.Type, p).Elem() }

// entries copies a map into two slices, as its own entries have no addresses.
func entries(m reflect.Value) (keys, values reflect.Value) {
	keys = reflect.MakeSlice(reflect.SliceOf(m.Type().Key()), m.Len(), m.Len())
	values = reflect.MakeSlice(reflect.SliceOf(m.Type().Elem()), m.Len(), m.Len())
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
