package vnode

import (
	"bytes"
	"maps"
	"testing"
)

func TestAHolderForgetsProcessesThatHaveGone(t *testing.T) {
	const self, stays, gone = Limit, Limit + 1, Limit + 2
	h := holder{greeted: map[ID]bool{stays: true, gone: true}, greetings: map[ID]string{self: "a", stays: "b", gone: "c"}}
	h.forgetDeparted(self, []Process{{Self: stays}})
	if !maps.Equal(h.greeted, map[ID]bool{stays: true}) || !maps.Equal(h.greetings, map[ID]string{self: "a", stays: "b"}) {
		t.Errorf("it has greeted %v, and has the greetings %v", h.greeted, h.greetings)
	}
}

func FuzzCutLabel(f *testing.F) {
	f.Add(withLabel("IDs [0,12)", nil))
	f.Add(withLabel("", []byte("state")))
	f.Fuzz(func(t *testing.T, labeled []byte) {
		greeting, state, err := cutLabel(labeled)
		if err != nil {
			return
		}
		sameGreeting, sameState, err := cutLabel(withLabel(greeting, state))
		if state == nil || err != nil || sameGreeting != greeting || !bytes.Equal(sameState, state) {
			t.Errorf("%q and %#v come back as %q and %#v, error %v", greeting, state, sameGreeting, sameState, err)
		}
	})
}
