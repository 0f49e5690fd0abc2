package ledger

import (
	"fmt"
	"testing"

	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/peer"
)

// Nodes of every later release must understand these.
func TestWireFormatOne(t *testing.T) {
	m := Member{Endpoint: Endpoint{peer.ID{1}, 2}, Name: "a", Keeper: true}
	r := Found(m, nil)
	entries := []entry{{Request{Op: Take, By: 3, No: 4, IDs: interval.Range(5, 7), Subject: 8, Ref: 9}, 10, 11, 12}, {Request: Request{Op: Join, Joiner: m}}}
	for _, tc := range []struct{ got, want string }{
		{fmt.Sprintf("%x", r.entriesFrame(entries)), `0201020a0b0c05030401050208090000000001000000000000010000000000000000000000000000000200016101000000`},
		{fmt.Sprintf("%x", r.reportFrame(Base+2)), `0601020100`},
		{fmt.Sprintf("%x", r.Snapshot()), `010101000000000000000000000000000000028180808080808080400161010000000181808080808080804001818080808080808040010000`},
		{fmt.Sprint(kindRequest, kindEntries, kindPosition, kindSuspect, kindCollect, kindReport, kindExpel, kindDisown), `1 2 3 4 5 6 7 8`},
		{fmt.Sprint(Join, Assume, Retract, Release, Take, Announce, Abandon, Leave, Dissolve, Fail, Store, Restore), `1 2 3 4 5 6 7 8 9 10 11 12`},
	} {
		if tc.got != tc.want {
			t.Errorf("got  %s\nwant %s", tc.got, tc.want)
		}
	}
}
