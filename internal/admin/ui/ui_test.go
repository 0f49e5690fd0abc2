package ui

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
)

func listen(t *testing.T) *Listener {
	t.Helper()
	l, err := Listen("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestOnlyReadsByLocalNamesAreAnswered(t *testing.T) {
	handler := listen(t).guard(routes(&feed{}))
	for _, c := range []struct {
		method, host, path string
		want               int
	}{
		{"GET", "127.0.0.1:7480", "/", http.StatusOK},
		{"GET", "LocalHost.:9000", "/main.js", http.StatusOK}, // through a tunnel
		{"GET", "[::1]:7480", "/", http.StatusOK},
		{"HEAD", "localhost", "/events", http.StatusOK},
		{"GET", "localhost", "/ui.go", http.StatusNotFound},
		{"POST", "localhost", "/events", http.StatusMethodNotAllowed},
		{"GET", "example.com:7480", "/", http.StatusForbidden},
		{"GET", "example.com", "/events", http.StatusForbidden},
		{"GET", "localhost.example.com", "/", http.StatusForbidden},
		{"GET", "127.0.0.1.example.com", "/", http.StatusForbidden},
		{"GET", "192.0.2.1", "/", http.StatusForbidden},
		{"GET", "", "/", http.StatusForbidden},
	} {
		request, answer := httptest.NewRequest(c.method, c.path, nil), httptest.NewRecorder()
		request.Host = c.host
		handler.ServeHTTP(answer, request)
		if csp := answer.Header().Get("Content-Security-Policy"); answer.Code != c.want || !strings.HasPrefix(csp, "default-src 'none';") {
			t.Errorf("%s %s%s: status %d, want %d; policy %q", c.method, c.host, c.path, answer.Code, c.want, csp)
		}
	}
}

func TestAPortThatWasAskedForIsNotReplaced(t *testing.T) {
	if l, err := Listen(listen(t).Addr().String()); err == nil {
		l.Close()
		t.Errorf("it listens on %v instead", l.Addr())
	}
}

// sourceFunc is a cluster with an empty history.
type sourceFunc func(context.Context, inspect.Query) (inspect.Cluster, error)

func (f sourceFunc) Inspect(ctx context.Context, q inspect.Query) (inspect.Cluster, error) {
	return f(ctx, q)
}

func (sourceFunc) History(context.Context, history.Query) (history.Page, error) {
	return history.Page{}, nil
}

func TestTheStreamTellsOfALossAReturnAndTheEnd(t *testing.T) {
	t.Parallel()
	l, outcomes := listen(t), make(chan error, 1)
	server := Serve(l, sourceFunc(func(ctx context.Context, _ inspect.Query) (inspect.Cluster, error) {
		select {
		case err := <-outcomes:
			return inspect.Cluster{Nodes: []inspect.Node{{Member: inspect.Member{ID: "1", Name: "two\n\nlines"}}}}, err
		case <-ctx.Done():
			return inspect.Cluster{}, ctx.Err()
		}
	}), "")
	stream, err := http.Get(l.URL() + "events")
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	lines := bufio.NewScanner(stream.Body)
	expect := func(lost, endMessage string) {
		t.Helper()
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				var s state
				if err := json.Unmarshal([]byte(data), &s); err != nil || s.Lost != lost || s.EndMessage != endMessage || len(s.Nodes) != 1 {
					t.Errorf("got %s (%v), want one node, lost %q and endMessage %q", data, err, lost, endMessage)
				}
				return
			}
		}
		t.Errorf("the stream has ended: %v", lines.Err())
	}
	outcomes <- nil
	expect("", "")
	outcomes <- errors.New("refused")
	expect("refused", "")
	outcomes <- fmt.Errorf("dial: %w", context.DeadlineExceeded)
	expect("no member has answered in time", "")
	outcomes <- nil
	expect("", "")
	server.Close("Bye.")
	expect("", "Bye.")
}

func TestJobsThatHaveEndedAreSentOnce(t *testing.T) {
	s := newScene(crowd(maxBands)...)
	s.pass(4 * time.Minute)
	running := newEncodedState(s.state)
	s.end(nil)
	s.pass(pollEvery)
	first := newEncodedState(s.state)
	s.pass(pollEvery)
	second := newEncodedState(s.state)
	whole := len(second.after(nil))
	if news, again := len(first.after(running)), len(second.after(first)); news < whole*9/10 || again > whole/5 {
		t.Errorf("of %d bytes, %d are sent at the job's end and %d after it", whole, news, again)
	}
}
