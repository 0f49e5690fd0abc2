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
