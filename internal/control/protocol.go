// Package control lets somebody who has the token, but is no member, look at a
// cluster and steer it.
//
// A [Client] asks any one member. That member's [Server] answers from what it
// knows, and passes the rest on over the overlay to the node that it concerns.
// Requests are rare and small, so they are JSON, which can gain fields.
package control

import (
	"github.com/phx-grid/phx/internal/inspect"
	"github.com/phx-grid/phx/internal/link"
	"github.com/phx-grid/phx/internal/peer"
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

type verb string

const (
	verbStatus   verb = "status"    // client to member
	verbProgress verb = "progress"  // member to a job's driver
	verbLeave    verb = "leave"     // client to member, and on to the leaver
	verbCancel   verb = "cancel"    // client to member, and on to the job's driver
	verbStop     verb = "stop"      // client to member
	verbHalt     verb = "halt"      // that member to every other
	verbRoutes   verb = "routes"    // client to member
	verbInspect  verb = "inspect"   // client to member
	verbPing     verb = "ping"      // client to member, and on to the target
	verbBench    verb = "bench"     // client to member, and on to the target
	verbDialBack verb = "dial-back" // client to member, and on to every member
)

type request struct {
	Verb verb `json:"verb"`
	// Target is a member's name or ID, or a job's ID.
	Target string `json:"target,omitempty"`
	// Verdict, for verbLeave, is a second call. The leaver answers it only if it cuts
	// its own jobs short.
	Verdict uint64 `json:"verdict,omitempty"`
	// Space is where verbBench measures.
	Space string `json:"space,omitempty"`
	// Endpoint is what verbDialBack is to dial.
	Endpoint *endpoint `json:"endpoint,omitempty"`
	// Query is that of verbInspect.
	Query *inspect.Query `json:"query,omitempty"`
}

type endpoint struct {
	ID    peer.ID  `json:"id"`
	Addrs []string `json:"addrs"`
}

type answer struct {
	Error  string  `json:"error,omitempty"`
	Status *Status `json:"status,omitempty"`
	// Job answers verbProgress. It is nil if the job has ended.
	Job     *Job             `json:"job,omitempty"`
	Routes  *Routes          `json:"routes,omitempty"`
	Path    *Path            `json:"path,omitempty"`
	Reach   Reach            `json:"reach,omitempty"`
	Fates   []Fate           `json:"fates,omitempty"`
	Cluster *inspect.Cluster `json:"cluster,omitempty"`
}

// notice tells a member of a [Program], or of its end.
type notice struct {
	Job   string `json:"job"`
	App   string `json:"app,omitempty"`
	Ended bool   `json:"ended,omitempty"`
}

// envelope carries a request, its answer or a notice from one member to another.
type envelope struct {
	Call    uint64   `json:"call"`
	Request *request `json:"request,omitempty"`
	Answer  *answer  `json:"answer,omitempty"`
	Notice  *notice  `json:"notice,omitempty"`
}
