// Package control lets a process that has the token, but is no member, look at a
// cluster and steer it. A [Client] asks any one member, its seed. That member's [Server]
// answers from what it knows, or passes the request on to the members that it concerns.
//
// To add a verb that asks a member:
//
//  1. Declare its [rpc.Method] in protocol.go, and the type of its reply in results.go.
//     If the seed is to pass it on, declare a second method for that.
//  2. Write the handlers in a file of their own, and register them in [Serve].
//     cancel.go is a short example.
//  3. Give [Client] a method in client.go, and call it from a new file in cmd/phx.
//
// A verb that only reads may need none of that: add to [inspect.Snapshot], and call
// [Client.Inspect]. snapshot.go takes a member's snapshot, and gather.go collects them.
// programs.go has the list of shipped programs, and find.go looks members up by name.
// history.go lists jobs and events, and follow.go asks through whichever member answers.
package control

import (
	"github.com/phx-grid/phx/internal/admin/history"
	"github.com/phx-grid/phx/internal/admin/inspect"
	"github.com/phx-grid/phx/routing/link"
	"github.com/phx-grid/phx/routing/peer"
	"github.com/phx-grid/phx/routing/rpc"
)

// What a [Client] asks its seed. A member is given by its name or ID, and a job by its ID.
var (
	askStatus   = rpc.Method[statusQuery, Status]{Name: "status"}
	askJobs     = rpc.Method[rpc.None, jobsReply]{Name: "jobs"}
	askHistory  = rpc.Method[history.Query, historyReply]{Name: "read the history"}
	askRoutes   = rpc.Method[rpc.None, Routes]{Name: "routes"}
	askInspect  = rpc.Method[inspect.Query, inspect.Cluster]{Name: "inspect"}
	askPing     = rpc.Method[string, Path]{Name: "ping a member"}
	askLeave    = rpc.Method[string, rpc.None]{Name: "make a member leave"}
	askCancel   = rpc.Method[string, rpc.None]{Name: "cancel a job"}
	askPause    = rpc.Method[pauseRequest, rpc.None]{Name: "pause a job"}
	askStop     = rpc.Method[rpc.None, []StopResult]{Name: "stop"}
	askDialBack = rpc.Method[endpoint, Reach]{Name: "dial back from all"}
)

// What the seed passes on to the members that it concerns.
var (
	ping      = rpc.Method[rpc.None, rpc.None]{Name: "ping"}
	leave     = rpc.Method[rpc.None, rpc.None]{Name: "leave"}
	cancelJob = rpc.Method[string, rpc.None]{Name: "cancel"}
	pauseJob  = rpc.Method[pauseRequest, rpc.None]{Name: "pause"}
	halt      = rpc.Method[rpc.None, []peer.ID]{Name: "halt"}
	bench     = rpc.Method[string, rpc.None]{Name: "bench"}
	dialBack  = rpc.Method[endpoint, []link.Kind]{Name: "dial back", Limit: maxDialBacks}
	// A snapshot is most wanted when the flows are stuck, and must not open links. So its
	// caller sets Resend, which sends it as datagrams.
	snapshot = rpc.Method[inspect.Query, packedSnapshot]{Name: "snapshot", Limit: maxSnapshots}

	// cutShort tells the members that asked for a leave that it has ended jobs which the leaver drove.
	cutShort = rpc.Notice[string]{Name: "leave cut short"}
	// announce tells a member of a [Program], of its pause, or of its end.
	announce = rpc.Notice[announcement]{Name: "program"}
	// abandon tells a member that a job was canceled while its driver was out of reach.
	abandon = rpc.Notice[abandonedJob]{Name: "abandon"}
)

// endpoint is where a process that is no member listens, such as `phx doctor`.
type endpoint struct {
	ID    peer.ID
	Addrs []string
}

type abandonedJob struct {
	ID     string
	Driver peer.ID
}

type announcement struct {
	Job, App      string
	Paused, Ended bool
}

// pauseRequest pauses a job, or resumes it.
type pauseRequest struct {
	Job    string
	Paused bool
}
