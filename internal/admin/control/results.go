package control

import (
	"time"

	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/link"
)

// The JSON fields in this file are documented output of the verbs.

// Status is the cluster as one member sees it.
type Status struct {
	Members []Member `json:"members"`
	Jobs    []Job    `json:"jobs"`
	// Goroutines counts those of the member that was asked.
	Goroutines int `json:"goroutines"`
}

// Member is one node in a [Status].
type Member struct {
	inspect.Member
	// Hops is 0 for the member that was asked, and nil with no route.
	Hops *int `json:"hops"`
	// Link is "" for the member that was asked, and with no route.
	Link     string `json:"link"`
	Platform string `json:"platform"`
	// Version is "" and Load nil for a member that has not answered.
	Version string        `json:"version"`
	Load    *inspect.Load `json:"load"`
}

// ListedJob is a job that runs, or has ended.
type ListedJob struct {
	ID       string `json:"id"`
	App      string `json:"app"`
	User     string `json:"user"`
	Priority int    `json:"priority"`
	// State is queued, running, paused, succeeded, failed or canceled.
	State string `json:"state"`
	// Error says why it has failed, or was canceled. FailedCheck is set if its result was wrong.
	Error       string `json:"error"`
	FailedCheck bool   `json:"failed_check"`
	Driver      string `json:"driver"`
	Detached    bool   `json:"detached"`
	// Started is nil if the history lacks it, and Ended until the job has.
	Started *time.Time `json:"started"`
	Ended   *time.Time `json:"ended"`
	// Progress, Waiting and Tasks are as in a [Job].
	Progress float64             `json:"progress"`
	Waiting  string              `json:"waiting,omitempty"`
	Tasks    *inspect.TaskCounts `json:"tasks,omitempty"`
}

// Job is one running job in a [Status]: the part of an [inspect.Job] that scripts may rely on.
type Job struct {
	ID     string `json:"id"`
	App    string `json:"app"`
	Driver string `json:"driver"`
	// State is queued, running or paused.
	State    string `json:"state"`
	Priority int    `json:"priority"`
	// Progress runs from 0 to 1.
	Progress float64 `json:"progress"`
	// Waiting says what the job is waiting for, if it is.
	Waiting string `json:"waiting,omitempty"`
	// Tasks is nil unless it is a job of tasks.
	Tasks *inspect.TaskCounts `json:"tasks,omitempty"`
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

// Route is the current route to one member.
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

// Path is the route from one member to another, once the search for a shorter one has ended.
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

// StopResult is what a stop has done to one member.
type StopResult struct {
	ID    string    `json:"id"`
	Name  string    `json:"name"`
	State StopState `json:"state"`
}

// StopState is how far a member has come in a stop.
type StopState string

// The states of a [StopResult].
const (
	Stopped   StopState = "stopped"   // it has left
	Stopping  StopState = "stopping"  // it has halted, and exits by itself
	Unreached StopState = "unreached" // it did not answer, and may be running
)
