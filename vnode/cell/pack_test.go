package cell_test

import (
	"fmt"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

func ExamplePack() {
	data := cell.Pack[int32](1, -2)
	fmt.Printf("%d %d\n", data, cell.Unpack[int32](data))
	fmt.Println(cell.Unpack[vnode.ID](cell.Pack[vnode.ID](7, 1<<40)))
	// Output:
	// [1 0 0 0 254 255 255 255] [1 -2]
	// [7 1099511627776]
}

// A handler that sends and reads numbers this way allocates nothing.
func ExampleView() {
	row := []float64{1, 2, 3}
	data := cell.Bytes(row) // for ctx.Send, which copies it

	sum := 0.0
	for _, v := range cell.View[float64](data) {
		sum += v
	}
	fmt.Println(sum)
	// Output: 6
}

// A message with a step and a row goes through a buffer that the cell keeps.
func ExampleAppendPack() {
	buf := make([]byte, 0, 64)
	buf = cell.AppendPack(buf[:0], int64(7))
	buf = cell.AppendPack(buf, 0.5, 1.5)

	halo := make([]float64, 2)
	cell.UnpackInto(halo, buf[8:])
	fmt.Println(cell.View[int64](buf[:8])[0], halo)
	// Output: 7 [0.5 1.5]
}
