package routing

import (
	"maps"
	"time"
)

const (
	// TickInterval is how often a node ticks while it has traffic, and for calmAfter beyond.
	TickInterval = 100 * time.Millisecond
	// DozeInterval is how often it ticks otherwise: timers are most of what an idle process costs.
	DozeInterval = time.Second
	calmAfter    = time.Second
	// MaxOversleep is how much of a tick's lateness counts as time. A node that
	// was stopped or starved must not blame its peers for the silence.
	MaxOversleep = 400 * time.Millisecond

	// RouteDelay is how long changes of routes gather before they are sent.
	RouteDelay = 10 * time.Millisecond
	// Waking up costs more than the work that it is for. So where changes keep
	// coming, as when hundreds join, a node sends routes routeBurst times promptly,
	// and then only once a beat, which has beatEach for every member. Ticks that
	// no traffic waits for go by the beat too. The mending of a lost route does not.
	routeBurst = 4
	beatEach   = 10 * time.Millisecond
	maxBeat    = 1500 * time.Millisecond

	choreInterval = 30 * time.Second
)

// clock is the node's own time.
type clock struct {
	now       time.Duration // how long the node has been awake
	read      time.Time     // when now was last moved on
	interval  time.Duration // until the next tick
	ticks     *time.Timer
	routesDue *time.Timer
	// routesWaiting is set while routesDue runs, and routesPrompt if for RouteDelay.
	routesWaiting, routesPrompt bool
	routesPaid                  time.Duration // the end of the beats that sending routes has used up
	calmAt                      time.Duration
	nextChore                   time.Duration
}

func (c *clock) advance() {
	at := time.Now()
	c.now += min(at.Sub(c.read), c.interval+MaxOversleep)
	c.read = at
}

func (o *Overlay) beat() time.Duration {
	return min(max(beatEach*time.Duration(len(o.targets)), TickInterval), DozeInterval)
}

// stir has the next tick come within a beat.
func (o *Overlay) stir() { o.hasten(o.beat()) }

// rouse has ticks come quickly, for traffic.
func (o *Overlay) rouse() {
	o.hasten(TickInterval)
	o.calmAt = o.now + calmAfter
}

func (o *Overlay) hasten(interval time.Duration) {
	if o.interval > interval {
		o.advance()
		o.interval = interval
		o.ticks.Reset(interval)
	}
}

// scheduleRoutes has the table's changes sent, promptly if they are urgent.
func (o *Overlay) scheduleRoutes(urgent bool) {
	if o.routesPrompt || o.routesWaiting && !urgent {
		return
	}
	o.advance()
	delay := RouteDelay
	if !urgent {
		beat := min(beatEach*time.Duration(len(o.targets)), maxBeat)
		o.routesPaid = max(o.routesPaid, o.now) + beat
		delay = max(delay, o.routesPaid-routeBurst*beat-o.now)
	}
	o.routesWaiting, o.routesPrompt = true, delay == RouteDelay
	o.routesDue.Reset(delay)
}

// maintain runs everything that depends on time.
func (o *Overlay) maintain() {
	defer o.ticks.Stop()
	defer o.routesDue.Stop()
	for {
		select {
		case <-o.life.Done():
			return
		case <-o.ticks.C:
			o.tick()
		case <-o.routesDue.C:
			o.sendRoutes()
		case <-o.lingerers.due.C:
			o.writeLingering()
		}
	}
}

func (o *Overlay) tick() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.advance()
	for _, n := range o.neighbours {
		o.checkPulse(n)
	}
	o.table.Tick(o.now)
	o.backbone.Tick(o.now)
	o.followRoutes()
	o.dropDetours(func(d detour) bool { return o.now >= d.until })
	maps.DeleteFunc(o.busyFlows, func(r *remote, _ struct{}) bool {
		r.flow.Tick(o.now)
		o.schedule(r)
		r.ticking = !r.dropped.Load() && !r.flow.Idle()
		return !r.ticking
	})
	if o.now >= o.nextChore {
		o.nextChore = o.now + choreInterval
		o.forgetTargets()
		o.checkAddresses()
	}
	o.notify()
	switch {
	case o.now < o.calmAt || len(o.busyFlows) > 0:
		o.interval = TickInterval
	case o.table.Busy():
		o.interval = min(o.beat(), 3*TickInterval)
	default:
		o.interval = min(max(o.backbone.Rest(), o.beat()), DozeInterval)
	}
	o.ticks.Reset(o.interval)
}

// checkAddresses has membership tell the others if the machine's addresses have
// changed. The first sign of that is links that fall silent.
func (o *Overlay) checkAddresses() {
	o.spawn(func() {
		if o.endpoint.Refresh() {
			o.log.Info("the node's addresses have changed", "addrs", o.endpoint.Contact().Addrs)
			o.sightings.mu.Lock()
			o.sightings.until = time.Time{}
			o.sightings.mu.Unlock()
			o.changes.raise()
		}
	})
}
