package tether

import (
	"encoding/gob"
	"fmt"
	"log/slog"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/vnode/cell"
)

// greet has a program dial after a stranger has, and returns what both ends make of it.
func greet(t *testing.T, h hello) (got Setup, programErr, phxErr error) {
	l, err := Listen()
	if err != nil {
		t.Fatal(err)
	}
	accepted := make(chan error)
	go func() {
		c, err := l.Accept(Setup{Node: Node{Token: "secret"}})
		if err == nil {
			c.Close()
		}
		accepted <- err
	}()
	addr := l.listener.Addr().String()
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
	if got, programErr, phxErr := greet(t, hello{version, link.Version}); got.Node.Token != "secret" || programErr != nil || phxErr != nil {
		t.Errorf("got %+v, %v and %v", got, programErr, phxErr)
	}
	for h, want := range map[hello]string{
		{version + 1, link.Version}: "a later release",
		{version, link.Version + 1}: "a later release",
		{version, link.Version - 1}: "an earlier release",
	} {
		if _, programErr, phxErr := greet(t, h); programErr == nil || !strings.Contains(fmt.Sprint(phxErr), want) {
			t.Errorf("%+v: got %v and %v, want %q", h, programErr, phxErr, want)
		}
	}
}

// transcript has every field of version 1.
type transcript struct {
	Hello   hello
	Setup   Setup
	Orders  []Order
	Reports []Report
}

var version1 = transcript{
	Hello: hello{Version: 1, Protocol: 1},
	Setup: Setup{
		Job: "job", First: true,
		Options: Options{MinNodes: 2, NoBalance: true, CheckpointEvery: time.Second, CheckpointDir: "dir", Resume: true},
		Node: Node{
			Seed: "seed", Listen: "listen", Token: "token", Name: "name", Zone: "zone", Links: []string{"tcp"},
			Labels: map[string]string{"k": "v"}, Workers: 3, Memory: 4, LeaveTimeout: time.Minute, LogLevel: slog.LevelWarn,
		},
	},
	Orders: []Order{{Kind: Begin, Members: []string{"id"}}, {Kind: Leave, Within: time.Hour}, {Kind: End}},
	Reports: []Report{
		{Kind: Joined, Member: "id"},
		{Kind: Holding, Bytes: 5},
		{Kind: Progressed, Progress: cell.Progress{Job: "job", Done: 1, Total: 2}},
		{Kind: Accounted, Account: cell.Report{Job: "job", Moves: 6}},
		{Kind: Returned, Failure: FailureOf(fmt.Errorf("why: %w", cell.ErrNodeLost))},
	},
}

// Programs that have been built speak as that file does, so it never changes.
func TestVersion1IsStillUnderstood(t *testing.T) {
	f, err := os.Open("testdata/version1.gob")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	var got transcript
	if err := gob.NewDecoder(f).Decode(&got); err != nil || !reflect.DeepEqual(got, version1) {
		t.Errorf("got %+v and %v", got, err)
	}
}
