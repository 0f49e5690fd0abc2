package state

import (
	"fmt"
	"reflect"
	"unsafe"
)

// Check reports what Append would refuse in a new value, without copying it. It also
// refuses a scratch field that views the other fields' memory, since Decode replaces
// that and would leave the view behind.
func (c *Codec) Check(root unsafe.Pointer) error {
	blocks, err := c.findBlocks(root)
	if err != nil || c.root.size() == 0 {
		return err
	}
	var check func(v reflect.Value, name string, scratch bool, depth int) error
	check = func(v reflect.Value, name string, scratch bool, depth int) error {
		switch k := v.Kind(); {
		case k == reflect.Struct:
			for f, value := range v.Fields() {
				if err := check(value, name+"."+f.Name, scratch || isScratch(f), depth); err != nil {
					return err
				}
			}
		case scratch && (k == reflect.Pointer || k == reflect.Slice):
			if b := blockAt(blocks, v.UnsafePointer()); b != nil && b.data != root {
				return fmt.Errorf("the scratch field %s shares memory with %s, and would not after a move: remove its tag", name, b.references[0].field)
			}
			// Scratch may be large, so the first row stands for all.
			if k == reflect.Slice && v.Len() > 0 && depth > 0 {
				return check(v.Index(0), name+"[0]", true, depth-1)
			}
		}
		return nil
	}
	const dimensions = 4
	return check(valueAt(c.root.of, root), c.root.of.String(), false, dimensions)
}
