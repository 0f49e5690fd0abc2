package mtx

import (
	"bufio"
	"fmt"
	"io"
)

// WriteArray writes x, which has rows of the given length, as an array. Reading
// it gives back every bit.
func WriteArray(w io.Writer, x []float64, cols int) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%%%%MatrixMarket matrix array real general\n%d %d\n", len(x)/cols, cols)
	for col := range cols {
		for i := col; i < len(x); i += cols {
			fmt.Fprintf(out, "%.16e\n", x[i])
		}
	}
	return out.Flush() // reports the first failed write too
}
