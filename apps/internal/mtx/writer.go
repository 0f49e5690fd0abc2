package mtx

import (
	"bufio"
	"fmt"
	"io"
)

// WriteVector writes x as an array of one column. Reading it gives back every bit.
func WriteVector(w io.Writer, x []float64) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "%%%%MatrixMarket matrix array real general\n%d 1\n", len(x))
	for _, v := range x {
		fmt.Fprintf(out, "%.16e\n", v)
	}
	return out.Flush() // reports the first failed write too
}
