package discovery

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/sim/memnet"
	"github.com/phx-grid/phx/routing/link"
)

func TestAJoinerOutwaitsASwampedSeedButNotForEver(t *testing.T) {
	for stall, joins := range map[time.Duration]bool{25 * time.Second: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			network := memnet.New()
			seed, joiner := startAlone(t, network.Host("seed"), Config{}), startAlone(t, network.Host("joiner"), Config{SeedWait: time.Second})
			network.Stall("seed", "joiner")
			defer time.AfterFunc(stall, func() { network.Heal("seed", "joiner") }).Stop()
			if err := joiner.Join(t.Context(), []string{seed.net.Addr()}); joins && err != nil || !joins && !link.Swamped(err) {
				t.Errorf("with a seed that is busy for %v, the join gives %v", stall, err)
			}
		})
	}
}
