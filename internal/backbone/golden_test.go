package backbone

import (
	"slices"
	"testing"
)

// The numbers are part of the protocol; see docs/architecture.md.
func TestTheMessagesAreFrozen(t *testing.T) {
	got := []Message{invite, urge, insist, backUp, accept, refuse, release, released}
	if !slices.Equal(got, []Message{1, 2, 3, 4, 5, 6, 7, 8}) {
		t.Errorf("the messages are %v", got)
	}
}
