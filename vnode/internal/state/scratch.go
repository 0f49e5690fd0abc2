package state

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// Check reports what Append would refuse in a new value, without copying it. It also
// refuses a scratch field that refers to the other fields' memory: Decode replaces that
// memory, so the scratch field would go on with the old.
func (c *Codec) Check(root unsafe.Pointer) error {
	blocks, err := c.findBlocks(root)
	if err != nil || c.root.size() == 0 {
		return err
	}
	// Scratch may be large, so the search stops at this depth, and takes one element
	// of an array, slice or map for all.
	const maxDepth = 4
	var check func(v reflect.Value, name string, scratch bool, depth int) error
	check = func(v reflect.Value, name string, scratch bool, depth int) error {
		switch k := v.Kind(); {
		case k == reflect.Struct && (depth == 0 || !hasLock(v.Type())):
			for f, value := range v.Fields() {
				if err := check(value, name+"."+f.Name, scratch || isScratch(f), depth); err != nil {
					return err
				}
			}
		case k == reflect.Array && v.Len() > 0:
			return check(v.Index(0), name+"[0]", scratch, depth)
		case !scratch || depth > maxDepth:
		case k == reflect.Interface:
			return check(v.Elem(), name, true, maxDepth) // no further, as a logger, say, is shared
		case k == reflect.Map:
			if entry := v.MapRange(); depth < maxDepth && entry.Next() {
				return check(entry.Value(), name+"[]", true, depth+1)
			}
		case k == reflect.Pointer && !v.IsNil(), k == reflect.Slice && v.Cap() > 0:
			size, inner := v.Type().Elem().Size(), name
			if k == reflect.Slice {
				size, inner = size*uintptr(max(v.Len(), 1)), name+"[0]"
			}
			block, shared := overlapping(blocks, v.UnsafePointer(), size)
			if !shared && depth < maxDepth {
				return check(reflect.NewAt(v.Type().Elem(), v.UnsafePointer()).Elem(), inner, true, depth+1)
			}
			if shared && block.data != root {
				return fmt.Errorf("the scratch field %s shares memory with %s, and would not after a move: remove its tag, or give one of them a copy", name, block.field)
			}
		}
		return nil
	}
	return check(valueAt(c.root.of, root), c.root.of.String(), false, 0)
}

// hasLock reports whether a struct looks as if other goroutines may be changing it.
func hasLock(t reflect.Type) bool {
	for f := range t.Fields() {
		if strings.HasPrefix(strings.TrimPrefix(f.Type.String(), "*"), "sync.") {
			return true
		}
	}
	return false
}
