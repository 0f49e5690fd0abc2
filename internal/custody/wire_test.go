package custody

import (
	"fmt"
	"testing"

	"github.com/phx-grid/phx/internal/interval"
	"github.com/phx-grid/phx/internal/ledger"
)

// Nodes of every later release must understand these.
func TestWireFormatOne(t *testing.T) {
	d := newDuo(t)
	d.run(t)
	a, b := d.procs[0], d.procs[1]
	sentBy := func(p *Process, call func()) (frames string) {
		send := p.send
		defer func() { p.send = send }()
		p.send = func(to ledger.Endpoint, head, body []byte) {
			frames += fmt.Sprintf("%x+%x", head, body)
			send(to, head, body)
		}
		call()
		d.run(t)
		return frames
	}
	for _, tc := range []struct{ got, want string }{
		{sentBy(a, func() { a.SendOne(a.Self(), b.Self(), 9, []byte("short")) }), `020106000900000473686f7274+`},
		{sentBy(a, func() { a.SendLabelled(1, interval.Range(5, 7), 9, []byte("label"), []byte("data")) }), `02010680808080808080804009010502056c6162656c05+64617461`},
		{sentBy(b, func() { b.Recv(Match{Tags: []int{9}}); b.SendReceipts() }), `04020601040182808080808080804001+`},
		{fmt.Sprint(kindLedger, kindMessage, kindDeposit, kindReceipts, kindFence, kindFenced, kindBequest, kindOffer, kindState), `1 2 3 4 5 6 7 8 9`},
	} {
		if tc.got != tc.want {
			t.Errorf("got  %s\nwant %s", tc.got, tc.want)
		}
	}
}
