// Package control lets somebody who has the token, but is no member, look at a
// cluster and steer it.
//
// A [Client] asks any one member. That member's [Server] answers from what it
// knows, and passes the rest on over the overlay to the node that it concerns.
// Requests are rare and small, so they are JSON, which can gain fields.
package control

// Status is the cluster as one member sees it.
type Status struct {
	Members []Member `json:"members"`
	Jobs    []Job    `json:"jobs"`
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

type verb string

const (
	verbStatus   verb = "status"   // client to member
	verbProgress verb = "progress" // member to a job's driver
	verbLeave    verb = "leave"    // client to member, and on to the leaver
	verbCancel   verb = "cancel"   // client to member, and on to the job's driver
)

type request struct {
	Verb verb `json:"verb"`
	// Target is a member's name or ID, or a job's ID.
	Target string `json:"target,omitempty"`
}

type answer struct {
	Error  string  `json:"error,omitempty"`
	Status *Status `json:"status,omitempty"`
	// Job answers verbProgress. It is nil if the job has ended.
	Job *Job `json:"job,omitempty"`
}

// envelope carries a request or its answer from one member to another.
type envelope struct {
	Call    uint64   `json:"call"`
	Request *request `json:"request,omitempty"`
	Answer  *answer  `json:"answer,omitempty"`
}
