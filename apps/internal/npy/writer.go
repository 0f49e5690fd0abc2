package npy

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"strings"
)

// alignment is what NumPy pads a header to, so that the values can be mapped.
const alignment = 64

// WriteVector writes x as doubles in one dimension.
func WriteVector(w io.Writer, x []float64) error { return write(w, x, fmt.Sprintf("%d,", len(x))) }

// WriteMatrix writes x as doubles in rows of the given length.
func WriteMatrix(w io.Writer, x []float64, cols int) error {
	return write(w, x, fmt.Sprintf("%d, %d", len(x)/cols, cols))
}

func write(w io.Writer, x []float64, shape string) error {
	const version, before = "\x01\x00", len(Magic) + 4
	text := fmt.Sprintf("{'descr': '<f8', 'fortran_order': False, 'shape': (%s), }", shape)
	text += strings.Repeat(" ", alignment-1-(before+len(text))%alignment) + "\n"

	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%s%s%s", Magic+version, le.AppendUint16(nil, uint16(len(text))), text)
	for _, v := range x {
		if _, err := out.Write(le.AppendUint64(out.AvailableBuffer(), math.Float64bits(v))); err != nil {
			return err
		}
	}
	return out.Flush() // reports a failed write of the header too
}
