package job

import (
	"fmt"
	"testing"

	"github.com/phx-grid/phx/vnode"
	"github.com/phx-grid/phx/vnode/cell"
)

// Nodes of every later release must understand these.
func TestWireFormatOne(t *testing.T) {
	share, cells := shareID{1, 2}, []vnode.ID{3}
	gifts, costs := []gift{{4, cells, share}}, []cellCost{{1, 2, 3, 4.5}}
	state := standing{"z", 1, true, 2, 3, 4, 5, 6, 7, 8, counters{tally{9, 10, 11, 12}, 13, 14, 15, 16}, 17, 18, 19}
	for _, tc := range []struct{ got, want string }{
		{string(encode(invitation{"app", 1, 2, 3, true})), `{"App":"app","Rows":1,"Cols":2,"Keep":3,"Bystander":true}`},
		{string(encode(excuse{"why", true, true})), `{"Error":"why","Memory":true,"Leaving":true}`},
		{string(encode(order{orderGive, 1, 2, cells, gifts, []shareID{share}, []uint64{5}, 6, 7, true})), `{"Kind":"give","No":1,"Bytes":2,"Cells":[3],"Gifts":[{"To":4,"Cells":[3],"Share":{"Checkpoint":1,"Port":2}}],"Shares":[{"Checkpoint":1,"Port":2}],"To":[5],"Keep":6,"Colour":7,"Vital":true}`},
		{string(encode(report{state, []holding{{share, 3}}, gifts, costs, costs})), `{"Zone":"z","Workers":1,"Leaving":true,"Patience":2,"Memory":3,"Capacity":4,"Reserved":5,"Spare":6,"Done":7,"Wave":8,"Sent":9,"Handled":10,"Queued":11,"Output":12,"Work":13,"Busy":14,"BytesIn":15,"InputDone":16,"Open":17,"Waited":18,"Dropped":19,"Shares":[{"Checkpoint":1,"Port":2,"Bytes":3}],"Gave":[{"To":4,"Cells":[3],"Share":{"Checkpoint":1,"Port":2}}],"Costs":[{"ID":1,"Tasks":2,"Bytes":3,"Work":4.5}],"Saved":[{"ID":1,"Tasks":2,"Bytes":3,"Work":4.5}]}`},
		{fmt.Sprintf("%x", End("job")), `036a6f62050100`},
		{fmt.Sprintf("%x", shareHeader{share, 3}.encode()), `010203`},
		{fmt.Sprintf("%x", envelope{&parcel{from: cell.Driver, tag: -2, colour: 3}, []target{{4, 5}}}.label()), `0400000005000000feffffffffffffffffffffff0300000001000000`},
		{fmt.Sprint(tagData, tagOutput, tagMove, tagLend, tagLendEnd, tagCell, shareTags), `0 1 2 3 4 5 [6 7 8 9]`},
		{fmt.Sprint(kindSpace, kindInvite, kindWelcome, kindOrder, kindEnd, kindReport, kindDecline, kindFailure, kindQuit), `1 2 3 4 5 6 7 8 9`},
	} {
		if tc.got != tc.want {
			t.Errorf("got  %s\nwant %s", tc.got, tc.want)
		}
	}
}
