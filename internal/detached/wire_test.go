package detached

import (
	"fmt"
	"testing"
)

// Gob goes by the names of fields, and drops one that was renamed without a word.
func TestMessagesHaveTheFieldsOfProtocol1(t *testing.T) {
	const want = "{Start:<nil> Keep:<nil> Job: After:0 Follow:false}" +
		" {Error: Record:<nil> Running:false}" +
		" {Job: Args:[] Builds:[]}" +
		" {Format:0 Job: Member: Revision:0 Log:[{Revision:0 Stderr:false Offset:0 Text:[]}] Outcome:<nil>}" +
		" {Code:0 Error: Text: JSON:[]}"
	if got := fmt.Sprintf("%+v %+v %+v %+v %+v", request{}, reply{}, Spec{}, Record{Log: []Entry{{}}}, Outcome{}); got != want {
		t.Errorf("got\n%s, want\n%s", got, want)
	}
}
