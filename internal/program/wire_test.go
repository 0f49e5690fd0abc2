package program

import (
	"fmt"
	"testing"

	"github.com/phx-grid/phx/internal/spread"
)

// Gob goes by the names of fields, and drops one that was renamed without a word.
func TestMessagesHaveTheFieldsOfProtocol1(t *testing.T) {
	want := "{Task:<nil> Order:{Kind:0 Members:[] Within:0s}}" +
		" {Job: Binary:" + spread.Blob{}.String() + " Args:[] First:false Options:{MinNodes:0 NoBalance:false CheckpointEvery:0s CheckpointDir: Resume:false}}" +
		" {Stdout:[] Stderr:[] Report:<nil> Outcome:<nil>}" +
		" {Refusal: Left:false Exit:exit status 0}"
	if got := fmt.Sprintf("%+v %+v %+v %+v", request{}, task{}, news{}, outcome{}); got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}
