package parentconn

import (
	"encoding/gob"
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/routing/link"
)

// greet has a program dial after a stranger has, and returns what both ends make of it.
func greet(t *testing.T, h int) (got Setup, programErr, phxErr error) {
	l, err := Listen()
	if err != nil {
		t.Fatal(err)
	}
	accepted := make(chan error)
	go func() {
		c, err := l.Accept(Setup{Node: node.Config{Token: "secret"}})
		if err == nil {
			c.Close()
		}
		accepted <- err
	}()
	addr := l.Addr().String()
	if _, _, err := dial(addr, strings.Repeat("?", len(l.password)), h); err == nil {
		t.Fatal("the setup went to a process without the password")
	}
	c, got, err := dial(addr, l.password, h)
	if err == nil {
		c.Close()
	}
	return got, err, <-accepted
}

func TestHandshake(t *testing.T) {
	if got, programErr, phxErr := greet(t, link.Version); got.Node.Token != "secret" || programErr != nil || phxErr != nil {
		t.Errorf("got %+v, %v and %v", got, programErr, phxErr)
	}
	for h, want := range map[int]string{link.Version + 1: "a later release", link.Version - 1: "an earlier release"} {
		if _, programErr, phxErr := greet(t, h); programErr == nil || !strings.Contains(fmt.Sprint(phxErr), want) {
			t.Errorf("%+v: got %v and %v, want %q", h, programErr, phxErr, want)
		}
	}
}

func TestAProgramOfTheFirstReleaseIsRefusedByName(t *testing.T) {
	l, err := Listen()
	if err != nil {
		t.Fatal(err)
	}
	socket, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	type hello struct{ Version, Protocol int }
	fmt.Fprint(socket, stamp+l.password)
	if err := gob.NewEncoder(socket).Encode(hello{1, 1}); err != nil {
		t.Fatal(err)
	}
	if _, err := l.Accept(Setup{}); !strings.Contains(fmt.Sprint(err), "upgrade phx in its go.mod") {
		t.Errorf("got %v", err)
	}
}
