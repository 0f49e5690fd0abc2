package remote

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/phx-grid/phx/internal/child"
)

// Gob goes by the names of fields, and drops one that was renamed without a word.
func TestMessagesHaveTheFieldsOfProtocol1(t *testing.T) {
	type bareExit child.Exit // without its String
	const want = "{Args:[] Signal:killed}" +
		" {Stdout:[] Stderr:[] Exit:<nil> Error:}" +
		" {Code:0 Signal:}"
	if got := fmt.Sprintf("%+v %+v %+v", order{Signal: syscall.SIGKILL}, event{}, bareExit{}); got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}
