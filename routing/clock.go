package routing

import (
	"maps"
	"time"
)

// The timers of a node. The simulator shares those that are exported.
const (
	// TickInterval is how often a node ticks while it has traffic, and shortly after.
	TickInterval = 100 * time.Millisecond
	// IdleTickInterval is how often it ticks otherwise. Timers are most of what an idle process costs.
	IdleTickInterval = time.Second
	fastTicksFor     = time.Second
	// MaxTickLateness is how much of a tick's lateness counts as time. A node that
	// was stopped or starved must not blame its peers for the silence.
	MaxTickLateness = 400 * time.Millisecond

	// RouteDelay is how long changes of routes gather before they are sent.
	RouteDelay = 10 * time.Millisecond
	// Waking up costs more than the work that it is for. So while changes keep coming,
	// as when hundreds join, a node sends routes routeBurst times promptly, and then at
	// a slower pace: pacePerMember for each member, up to maxPace. News of a lost route
	// is never slowed.
	routeBurst    = 4
	pacePerMember = 10 * time.Millisecond
	maxPace       = 1500 * time.Millisecond

	cleanupInterval = 30 * time.Second
)

// clock is the node's own time, which stands still while the process is stopped.
type clock struct {
	now       time.Duration // how long the node has been awake
	read      time.Time     // when now was last moved on
	interval  time.Duration // until the next tick
	ticks     *time.Timer
	routesDue *time.Timer
	// routesWaiting is set while routesDue runs, and routesPrompt if for RouteDelay.
	routesWaiting, routesPrompt bool
	routesPaid                  time.Duration // until when the routes sent so far have used up the pace
	fastUntil                   time.Duration
	nextCleanup                 time.Duration
}

func (c *clock) advance() {
	at := time.Now()
	c.now += min(at.Sub(c.read), c.interval+MaxTickLateness)
	c.read = at
}

// size is about the number of members. Routes may come before their addresses, or after.
func (o *Overlay) size() int { return max(len(o.targets), o.table.Len()) }

func (o *Overlay) pace() time.Duration {
	return min(max(pacePerMember*time.Duration(o.size()), TickInterval), IdleTickInterval)
}

// tickSoon is for work that no traffic waits for, which may wait longer in a large cluster.
func (o *Overlay) tickSoon() { o.tickWithin(o.pace()) }

// tickFast has ticks come quickly for a while, because there is traffic.
func (o *Overlay) tickFast() {
	o.tickWithin(TickInterval)
	o.fastUntil = o.now + fastTicksFor
}

func (o *Overlay) tickWithin(interval time.Duration) {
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
		pace := min(pacePerMember*time.Duration(o.size()), maxPace)
		o.routesPaid = max(o.routesPaid, o.now) + pace
		delay = max(delay, o.routesPaid-routeBurst*pace-o.now)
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
		}
	}
}

func (o *Overlay) tick() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.advance()
	for _, n := range o.neighbours {
		o.checkHeartbeat(n)
	}
	o.table.Tick(o.now)
	o.backbone.Tick(o.now)
	o.followRoutes()
	o.dropDetours(func(d detour) bool { return o.now >= d.until })
	maps.DeleteFunc(o.busyFlows, func(r *remote, _ struct{}) bool { return !o.tickFlows(r) })
	if o.now >= o.nextCleanup {
		o.nextCleanup = o.now + cleanupInterval
		o.forgetTargets()
		o.checkAddresses()
	}
	o.progress.Raise()
	switch {
	case o.now < o.fastUntil || len(o.busyFlows) > 0:
		o.interval = TickInterval
	case o.table.Busy():
		o.interval = min(o.pace(), 3*TickInterval)
	default:
		o.interval = min(max(o.backbone.Rest(), o.pace()), IdleTickInterval)
	}
	o.ticks.Reset(o.interval)
}

// checkAddresses has membership tell the others if the machine's addresses have
// changed. The first sign of that is links that fall silent.
func (o *Overlay) checkAddresses() {
	o.spawn(func() {
		if o.endpoint.Refresh() {
			o.log.Info("the node's addresses have changed", "addrs", o.endpoint.Contact().Addrs)
			o.observations.mu.Lock()
			o.observations.until = time.Time{}
			o.observations.mu.Unlock()
			o.changes.raise()
		}
	})
}
