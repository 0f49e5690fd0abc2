package spread

import (
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/peer"
)

func wantLine[M message](t *testing.T, m M, want string) {
	t.Helper()
	var line strings.Builder
	err := send(&line, m)
	got := strings.NewReplacer("[1"+strings.Repeat(",0", len(peer.ID{})-1)+"]", "ID", strings.Repeat("0", 64), "SUM").Replace(line.String())
	if err != nil || got != want+"\n" {
		t.Errorf("got %s%v, want\n%s", got, err, want)
	}
}

func TestMessagesAreThoseOfProtocol1(t *testing.T) {
	id := peer.ID{1}
	wantLine(t, invitation{manifest{Blob{Size: 5}, []byte{1}}, []byte("d"), []byte("n"), 0o644},
		`{"Manifest":{"Blob":"SUM-5","Marks":"AQ=="},"Dest":"ZA==","Name":"bg==","Mode":420}`)
	wantLine(t, order{supplier{id, 1}, probeOrder{2, id}, "why"},
		`{"Parent":{"Node":ID,"Ticket":1},"Probe":{"Number":2,"From":ID},"Abort":"why"}`)
	wantLine(t, pullRequest{1, 2, 3}, `{"Ticket":1,"Offset":2,"Until":3}`)
	wantLine(t, report{failed, 1, 2, 3, 4, supplier{id, 5}, id, true, true, 6, 7, "p", true, "e", true},
		`{"Phase":5,"Ticket":1,"Have":2,"Found":3,"Steps":4,"Parent":{"Node":ID,"Ticket":5},"Relay":ID,`+
			`"Starved":true,"Mismatch":true,"Probed":6,"Delay":7,"Path":"p","Kept":true,"Error":"e","Refused":true}`)
}
