// Package control lets somebody who has the token, but is no member, look at a
// cluster and steer it.
//
// A [Client] asks any one member. That member's [Server] answers from what it
// knows, and passes the rest on over the overlay to the node that it concerns.
package control

import (
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// Status is the cluster as one member sees it.
type Status struct {
	Members []Member `json:"members"`
	Jobs    []Job    `json:"jobs"`
	// Goroutines counts those of the member that was asked.
	Goroutines int `json:"goroutines"`
}

// Member is one node in a [Status].
type Member struct {
	ID      string   `json:"id"`
	Name    string   `json:"name"`
	State   string   `json:"state"`
	Workers int      `json:"workers"`
	Addrs   []string `json:"addrs"`
	// Hops is 0 for the member that was asked, and nil with no route.
	Hops *int `json:"hops"`
	// Link is "" for the member that was asked, and with no route.
	Link string `json:"link"`
	// Role is host, guest, child or library.
	Role     string            `json:"role"`
	Platform string            `json:"platform"`
	Labels   map[string]string `json:"labels,omitempty"`
	// Job is the one that a child was started for.
	Job string `json:"job,omitempty"`
}

// Job is one running job in a [Status].
type Job struct {
	ID     string `json:"id"`
	App    string `json:"app"`
	Driver string `json:"driver"`
	// Progress runs from 0 to 1.
	Progress float64 `json:"progress"`
	// Waiting says what the job is waiting for, if it is.
	Waiting string `json:"waiting,omitempty"`
	// Checkpoints and Recoveries count those so far.
	Checkpoints int `json:"checkpoints"`
	Recoveries  int `json:"recoveries"`
	// Nodes are the nodes that work on the job now.
	Nodes []JobNode `json:"nodes"`
}

// JobNode is one node's part in a [Job].
type JobNode struct {
	Name  string  `json:"name"`
	Cells int     `json:"cells"`
	Tasks int64   `json:"tasks"`
	Work  float64 `json:"work"`
}

// Routes is how one member reaches the others.
type Routes struct {
	From   string  `json:"from"`
	Routes []Route `json:"routes"`
}

// Route is the present way to one member.
type Route struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Hops is nil with no route, and then the rest is empty.
	Hops *int `json:"hops"`
	// Via is the name of the first hop.
	Via  string `json:"via"`
	Link string `json:"link"`
	// Backbone is false if the first link is a shortcut.
	Backbone bool `json:"backbone"`
	// RTTMicros is 0 until it has been measured.
	RTTMicros int64 `json:"rtt_us"`
}

// Path is the settled way from one member to another.
type Path struct {
	Hops int `json:"hops"`
	// Path is the names along the way, with both ends.
	Path      []string `json:"path"`
	Link      string   `json:"link"`
	RTTMicros int64    `json:"rtt_us"`
}

// Reach holds, by a member's ID, the kinds of link by which it could dial an
// endpoint. A member that did not report is missing.
type Reach map[string][]link.Kind

// Fate is what a stop has done to one member.
type Fate struct {
	ID    string    `json:"id"`
	Name  string    `json:"name"`
	State FateState `json:"state"`
}

// FateState is how far a member has come in a stop.
type FateState string

// The states of a [Fate].
const (
	Stopped   FateState = "stopped"   // it has left
	Stopping  FateState = "stopping"  // it has halted, and exits by itself
	Unreached FateState = "unreached" // it did not answer, and may be running
)

// What a [Client] asks its seed. A member is given by its name or ID, and a job by its ID.
var (
	askStatus   = rpc.Method[rpc.None, Status]{Name: "status"}
	askRoutes   = rpc.Method[rpc.None, Routes]{Name: "routes"}
	askInspect  = rpc.Method[inspect.Query, inspect.Cluster]{Name: "inspect"}
	askPing     = rpc.Method[string, Path]{Name: "ping a member"}
	askLeave    = rpc.Method[string, rpc.None]{Name: "make a member leave"}
	askCancel   = rpc.Method[string, rpc.None]{Name: "cancel a job"}
	askStop     = rpc.Method[rpc.None, []Fate]{Name: "stop"}
	askBench    = rpc.Method[benchRequest, rpc.None]{Name: "bench a member"}
	askDialBack = rpc.Method[endpoint, Reach]{Name: "dial back from all"}
)

// What the seed passes on to the members that it concerns.
var (
	progress  = rpc.Method[string, *Job]{Name: "progress"} // nil if the job has ended
	ping      = rpc.Method[rpc.None, rpc.None]{Name: "ping"}
	leave     = rpc.Method[rpc.None, rpc.None]{Name: "leave"}
	cancelJob = rpc.Method[string, rpc.None]{Name: "cancel"}
	halt      = rpc.Method[rpc.None, rpc.None]{Name: "halt"}
	bench     = rpc.Method[string, rpc.None]{Name: "bench"}
	dialBack  = rpc.Method[endpoint, []link.Kind]{Name: "dial back", Limit: maxDialBacks}
	// A snapshot is most wanted when the flows are stuck, and must not open links. So its
	// caller sets Resend, by the query's patience.
	snapshot = rpc.Method[inspect.Query, packedSnapshot]{Name: "snapshot", Limit: maxSnapshots}

	// cutShort tells those who asked for a leave that it has ended the leaver's own jobs.
	cutShort = rpc.Notice[string]{Name: "leave cut short"}
	// announce tells a member of a [Program], or of its end.
	announce = rpc.Notice[announcement]{Name: "program"}
)

type benchRequest struct{ Member, Space string }

// endpoint is where somebody who is no member listens.
type endpoint struct {
	ID    peer.ID
	Addrs []string
}

type announcement struct {
	Job, App string
	Ended    bool
}
