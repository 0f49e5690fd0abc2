package rpc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/routing/peer"
)

var idA, idB = peer.ID{1}, peer.ID{2}

// pair returns two endpoints. They lose the datagrams for which lose returns true.
func pair(t *testing.T, lose func() bool) (a, b *Endpoint) {
	network := func(from peer.ID, other **Endpoint) Network {
		return Network{
			Send: func(_ peer.ID, head, body []byte) bool {
				go (*other).Receive(from, head, bytes.Clone(body))
				return true
			},
			SendDatagram: func(_ peer.ID, data []byte) bool {
				if !lose() {
					go (*other).ReceiveDatagram(from, data)
				}
				return true
			},
		}
	}
	a, b = New(idA, network(idA, &b)), New(idB, network(idB, &a))
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return a, b
}

func never() bool { return false }

func TestValuesArriveUnchanged(t *testing.T) {
	type value struct {
		Path       string
		Zero, None *int
		Empty, Nil []string
		Infinite   float64
	}
	echo := Method[value, value]{Name: "echo"}
	a, b := pair(t, never)
	echo.Handle(b, func(_ context.Context, _ peer.ID, v value) (value, error) { return v, nil })
	sent := value{Path: "not UTF-8: \xff", Zero: new(0), Empty: []string{}, Infinite: math.Inf(1)}
	if got, err := echo.Call(t.Context(), a, idB, sent); err != nil || !reflect.DeepEqual(got, sent) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestADatagramIsSentAgainButNotHandledTwiceAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent, handled atomic.Int64
		a, b := pair(t, func() bool { return sent.Add(1) <= 2 })
		slow := Method[None, int]{Name: "slow", Resend: time.Second}
		slow.Handle(b, func(context.Context, peer.ID, None) (int, error) {
			time.Sleep(time.Minute + time.Millisecond)
			return int(handled.Add(1)), nil
		})
		began := time.Now()
		got, err := slow.Call(t.Context(), a, idB, None{})
		if took := time.Since(began).Truncate(time.Second); got != 1 || err != nil || took != time.Minute+3*time.Second {
			t.Errorf("got %d and %v after %v", got, err, took)
		}
	})
}

func TestHowACallFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := pair(t, never)
		hang := Method[bool, None]{Name: "hang", Limit: 1}
		call := func(hangs bool) string {
			_, err := hang.Call(t.Context(), a, idB, hangs)
			synctest.Wait()
			return fmt.Sprint(err)
		}
		if got := call(false); !strings.Contains(got, "same version") {
			t.Errorf("an unknown method: %s", got)
		}
		hang.Handle(b, func(ctx context.Context, _ peer.ID, hangs bool) (None, error) {
			if hangs {
				<-ctx.Done()
			}
			return None{}, errors.New("the handler's own")
		})
		if got := call(false); got != "the handler's own" {
			t.Errorf("a handler's error: %s", got)
		}
		hung := make(chan error)
		go func() {
			_, err := hang.Call(t.Context(), a, idB, true)
			hung <- err
		}()
		synctest.Wait()
		if got := call(false); !strings.Contains(got, "try again") {
			t.Errorf("beyond the limit: %s", got)
		}
		a.PeerGone(idB)
		if err := <-hung; !errors.Is(err, ErrGone) {
			t.Errorf("a node that has gone: %v", err)
		}
	})
}

// FuzzReceive takes its input as everything that an endpoint decodes. It must still answer.
func FuzzReceive(f *testing.F) {
	for k := range kindToDialler + 1 {
		f.Add([]byte(header{k, 1, "echo"}.encode()), Marshal("text"))
	}
	f.Add([]byte(header{kind: kindFromDialler}.encode()), []byte("\x00\x00\x00\x01\x00\x00\x00\x01\x00\x00\x00\x05\x00\x00\x00\x01\x60"))
	f.Add([]byte(header{kind: kindNotice, name: closed.Name}.encode()), Marshal(closure{1, true}))
	f.Fuzz(func(t *testing.T, head, body []byte) {
		synctest.Test(t, func(t *testing.T) {
			a, b := pair(t, never)
			echo := Method[string, string]{Name: "echo"}
			echo.Handle(b, func(_ context.Context, _ peer.ID, s string) (string, error) { return s, nil })
			b.Receive(peer.ID{3}, head, bytes.Clone(body))
			b.ReceiveDatagram(peer.ID{3}, slices.Concat(head, body))
			b.Answer(t.Context(), peer.ID{3}, slices.Concat(head, body))
			_, _ = read[[]string](bytes.NewReader(body))
			synctest.Wait()
			if got, err := echo.Call(t.Context(), a, idB, "up"); got != "up" {
				t.Errorf("got %q, %v", got, err)
			}
		})
	})
}
