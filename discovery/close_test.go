package discovery

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/memnet"
)

// afterACrash closes the survivors at several times after a node has stopped
// answering, so that gossip and exchanges of lists with it are under way.
func afterACrash(t *testing.T, closed func(t *testing.T, logged *bytes.Buffer)) {
	for delay := time.Second; delay < 20*time.Second; delay += 3 * time.Second {
		synctest.Test(t, func(t *testing.T) {
			var logged bytes.Buffer
			cfg := Config{Logger: slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug}))}
			network := memnet.New()
			var nodes []*Membership
			for i := range 3 {
				nodes = append(nodes, startAlone(t, network.Host(fmt.Sprint("node", i)), cfg))
				if err := nodes[i].Join(t.Context(), []string{nodes[0].net.Addr()}); err != nil {
					t.Fatal(err)
				}
			}
			nodes[0].Close()
			time.Sleep(delay)
			nodes[1].Close()
			nodes[2].Close()
			closed(t, &logged)
		})
	}
}

func TestNoGoroutineOutlivesClose(t *testing.T) {
	afterACrash(t, func(*testing.T, *bytes.Buffer) {}) // a bubble that ends with a goroutine in it panics
}

func TestNothingIsLoggedAfterClose(t *testing.T) {
	afterACrash(t, func(t *testing.T, logged *bytes.Buffer) {
		logged.Reset()
		time.Sleep(time.Minute)
		if synctest.Wait(); logged.Len() > 0 {
			t.Errorf("it logged:\n%s", logged)
		}
	})
}
