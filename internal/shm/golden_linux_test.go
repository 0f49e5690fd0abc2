package shm

import (
	"testing"
	"unsafe"
)

// Two releases may share a pipe, so its layout is part of the protocol; see
// docs/architecture.md.
func TestTheLayoutIsFrozen(t *testing.T) {
	var c control
	got := [...]uintptr{
		unsafe.Offsetof(c.tail), unsafe.Offsetof(c.origin), unsafe.Offsetof(c.head),
		unsafe.Offsetof(c.readerSleeps), unsafe.Offsetof(c.writerSleeps), unsafe.Sizeof(c), headerBytes, ringBytes,
	}
	if want := [...]uintptr{0, 8, 128, 256, 260, 384, 64 << 10, 1 << 20}; got != want {
		t.Errorf("the offsets and sizes are %v, want %v", got, want)
	}
	ticket := Ticket([]byte("0000000000000000the secret half."))
	if name := ticket.address().Name; name != "@phx-30303030303030303030303030303030" || string(ticket.secret()) != "the secret half." {
		t.Errorf("a ticket names %s, with the secret %q", name, ticket.secret())
	}
}
