package discovery_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/sim/clustertest"
	"github.com/phx-grid/phx/routing"
	"github.com/phx-grid/phx/routing/peer"
)

// Recovery counts on this: messages go missing only where both ends are told of a
// failure, before any that follow the gap, and a word sent on a return arrives.
func TestEveryLossIsReportedAtBothEnds(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
				d := logEvents(c)
				keep := c.Setup
				c.Setup = func(n *clustertest.Node) {
					keep(n)
					greetOnReturn(n)
				}
				nodes := c.Chain("a", "b", "c")
				rng := rand.New(rand.NewPCG(seed, 0))
				var sent int64
				talk := func(d time.Duration) {
					for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(130 * time.Millisecond) {
						sent++
						word := fmt.Sprint(sent)
						say(nodes[0], nodes[2], word)
						say(nodes[2], nodes[0], word)
					}
				}
				// Outages end around the time of failure, so that often only one end gives up.
				for range 8 {
					near := nodes[2*rng.IntN(2)].Name
					[]func(a, b string){c.Cut, c.Stall}[rng.IntN(2)](near, "b")
					talk(time.Duration(3000+rng.IntN(6000)) * time.Millisecond)
					c.Heal(near, "b")
					talk(time.Duration(rng.IntN(2000)) * time.Millisecond)
				}
				talk(10 * time.Second)
				time.Sleep(time.Second)

				a, z := nodes[0], nodes[2]
				atA, atZ := strings.Fields(d.read(a, z.Net.ID())), strings.Fields(d.read(z, a.Net.ID()))
				for _, notes := range [][]string{atA, atZ} {
					if problem := audit(notes, sent); problem != "" {
						t.Errorf("%s in %v", problem, notes)
					}
				}
				if slices.Contains(atA, "failed") != slices.Contains(atZ, "failed") {
					t.Errorf("only one end was told: %v and %v", atA, atZ)
				}
			})
		})
	}
}

// greetOnReturn has n send a word from inside the call that tells it of a return.
func greetOnReturn(n *clustertest.Node) {
	failed := map[peer.ID]bool{}
	n.Members.Subscribe(func(m discovery.Member) {
		if m.State == discovery.Alive && failed[m.ID] {
			n.Net.Send(m.ID, routing.ChannelSpace, []byte("back"), nil)
		}
		failed[m.ID] = m.State == discovery.Failed
	})
}

// audit says what is wrong with one end's notes of the numbers from 1 to last.
func audit(notes []string, last int64) string {
	var previous int64
	excused, greeted := false, true
	for _, note := range notes {
		var number int64
		switch _, err := fmt.Sscan(note, &number); {
		case note == "failed":
			excused, greeted = true, false
		case note == "back":
			greeted = true
		case err != nil:
		case number <= previous || number > previous+1 && !excused:
			return fmt.Sprintf("%d follows %d", number, previous)
		default:
			previous, excused = number, false
		}
	}
	if previous != last || !greeted {
		return "the last number or greeting is missing"
	}
	return ""
}

func TestANodeIsBackSoonAfterAMinuteAway(t *testing.T) {
	type cluster = *clustertest.Cluster
	for name, outage := range map[string]func(c cluster, a, b string){"cut": cluster.Cut, "stall": cluster.Stall} {
		for walls, walled := range map[string]string{"open": "", "walled in": "away", "walled out": "a b c d e f g h i j k"} {
			for _, others := range []string{"a", "a b c d e f g h i j k"} {
				t.Run(fmt.Sprintf("%s, %s, from %s", name, walls, others), func(t *testing.T) {
					clustertest.Run(t, func(t *testing.T, c cluster) {
						d := logEvents(c)
						nodes := c.Mesh(strings.Fields("away " + others)...)
						time.Sleep(5 * time.Second)
						for host := range strings.FieldsSeq(walled) {
							c.Wall(host)
						}
						spendAMinuteAway(t, c, d, outage, nodes[0], nodes[1:])
					})
				})
			}
		}
	}
}

func spendAMinuteAway(t *testing.T, c *clustertest.Cluster, d *eventLog, outage func(c *clustertest.Cluster, a, b string), away *clustertest.Node, rest []*clustertest.Node) {
	id := away.Net.ID()
	var neighbours []*clustertest.Node
	for _, n := range rest {
		if route, _ := n.Net.Route(id); route.Backbone && route.Hops == 1 {
			neighbours = append(neighbours, n)
		}
	}
	for _, n := range rest {
		outage(c, away.Name, n.Name)
	}
	time.Sleep(8500 * time.Millisecond)
	for _, n := range neighbours {
		if got := d.read(n, id); !strings.HasSuffix(got, "failed") {
			t.Errorf("after 8.5 s, its neighbour %s has noted %q", n.Name, got)
		}
	}
	time.Sleep(52 * time.Second)
	for _, n := range rest {
		c.Heal(away.Name, n.Name)
	}
	healed := time.Now()
	c.Converge()
	if took := time.Since(healed); took > 4*time.Second {
		t.Errorf("it was back after %v of simulated time", took)
	}
	time.Sleep(time.Minute)
	for _, n := range rest {
		d.expect(t, n, id, "failed alive")
		d.expect(t, away, n.Net.ID(), "failed alive")
		for _, other := range rest {
			if got := d.read(n, other.Net.ID()); strings.Contains(got, "failed") {
				t.Errorf("%s noted %q of %s", n.Name, got, other.Name)
			}
		}
	}
}

func TestFiveSecondsOfSilenceEvictNobody(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		c.Mesh("a", "b", "c")
		for i := range 10 { // at every phase of the pings
			time.Sleep(10*time.Second + time.Duration(i)*100*time.Millisecond)
			c.Stall("a", "c")
			c.Stall("b", "c")
			time.Sleep(5 * time.Second)
			c.Heal("a", "c")
			c.Heal("b", "c")
		}
		time.Sleep(time.Minute)
		d.expectNoFailure(t)
	})
}

func TestADeathIsAFailureEverywhereAfterTheLastMessages(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Chain("victim", "near", "witness", "far")
		victim, near, id := nodes[0], nodes[1], nodes[0].Net.ID()
		c.Stall("victim", "near")
		say(victim, near, "last")
		synctest.Wait()
		victim.Kill()
		nodes[2].Net.AnnounceDeath(id)
		time.Sleep(time.Second) // which is less than any timeout
		c.Heal("victim", "near")
		time.Sleep(100 * time.Millisecond)
		for i, want := range []string{"alive last failed", "alive failed", "alive failed"} {
			if got := d.read(nodes[i+1], id); got != want {
				t.Errorf("%s has noted %q, want %q", nodes[i+1].Name, got, want)
			}
		}
	})
}

func TestOnlyARefusalAfterAResetShortensTheWait(t *testing.T) {
	clustertest.Run(t, func(t *testing.T, c *clustertest.Cluster) {
		d := logEvents(c)
		nodes := c.Mesh("a", "killed", "cut off")
		time.Sleep(5 * time.Second)
		nodes[1].Kill()
		c.Cut("a", "cut off")
		time.Sleep(discovery.FailAfter - time.Second/2)
		for i, want := range []string{"alive suspect failed", "alive suspect"} {
			if got := d.read(nodes[0], nodes[i+1].Net.ID()); got != want {
				t.Errorf("of %s it has noted %q, want %q", nodes[i+1].Name, got, want)
			}
		}
	})
}
