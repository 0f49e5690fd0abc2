//go:build linux

package e2e

import (
	"net/netip"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/sim/netlab"
)

func TestAnOutageOfTheDriversMachineCostsNoWork(t *testing.T) {
	t.Parallel()
	outage := func(program bool, processes int) func(*world) {
		return func(w *world) {
			var args []string
			w.user, args = brakedUser(w.t, program)
			wan := w.Switch(internet)
			a, b, laptop := wan.Host(10), wan.Host(20), behindNAT(wan, 30, netlab.RandomPorts)
			workers := w.startAll(seat{"a", a, netip.Addr{}}, seat{"b", b, a.Addr()})
			j := w.at(laptop).attach(workers, "--seed "+a.Addr().String(), args)

			laptop.Unplug()
			due := time.After(*stopFor)
			j.isMissed(processes)
			j.says("this machine may be cut off")
			<-due
			laptop.Replug()
			j.losesNothing()
		}
	}
	inWorlds(t, map[string]func(*world){"an app": outage(false, 1), "a program": outage(true, 2)})
}
