package qsort

import (
	"bytes"
	"fmt"
)

// inspectedBytes is how much of the input's start is searched for signs of a mistake.
const inspectedBytes = 64 << 10

// warnings says where the input looks as if its sorted order is not the one that was meant.
func (c *collation) warnings(src *source) (warnings []string, err error) {
	if src.headerless > 0 {
		warnings = append(warnings, fmt.Sprintf("the header is missing from %d of the inputs, whose first lines were sorted like any other", src.headerless))
	}
	separator := []byte(c.order.Separator)
	if len(separator) == 0 || len(c.keys) == 0 || src.size == 0 {
		return warnings, nil
	}
	text := make([]byte, min(src.size, inspectedBytes))
	if err := readAt(src, text, 0); err != nil {
		return nil, err
	}
	if src.size > inspectedBytes {
		text = text[:bytes.LastIndexByte(text, '\n')+1]
	}
	if len(text) > 0 && !bytes.Contains(text, separator) {
		return append(warnings, fmt.Sprintf("the first lines have no %q, so each is a single field", separator)), nil
	}
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSuffix(line, newline); c.misreadsQuotes(line) {
			return append(warnings, fmt.Sprintf("quotes are plain text, as in sort, so this line may be out of place: %.80q", line)), nil
		}
	}
	return warnings, nil
}

// misreadsQuotes reports whether a key is a quoted number, or is at or behind a quoted
// field that the separator or the line's end cuts in two.
func (c *collation) misreadsQuotes(line []byte) bool {
	quote := []byte{'"'}
	fields := bytes.Split(line, []byte(c.order.Separator))
	for _, k := range c.keys {
		if k.numeric && bytes.HasPrefix(k.cut(line, c.order.Separator), quote) {
			return true
		}
		for _, field := range fields[:min(k.start.fields+1, len(fields))] {
			if bytes.HasPrefix(field, quote) && bytes.Count(field, quote)%2 == 1 {
				return true
			}
		}
	}
	return false
}
