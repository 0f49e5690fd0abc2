package space

import (
	"fmt"
	"testing"
)

// Nodes of every later release must understand these.
func TestWireFormatOne(t *testing.T) {
	kinds := []kind{kindProcess, kindJoin, kindWelcome, kindAbsent, kindProbe, kindAnswer, kindRecruit, kindRecruited, kindContest, kindReferral}
	for i, k := range kinds {
		if got, want := fmt.Sprintf("%x", appendHead(nil, k, 300, 4)), fmt.Sprintf("%02xac0204", i+1); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
