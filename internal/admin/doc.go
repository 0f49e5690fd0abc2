// Package admin groups what operators use to look at a cluster and to run it. It has no
// code of its own. The verbs of cmd/phx parse flags, call these packages, and print.
//
//   - control has the requests behind status, routes, ping, leave, cancel, stop and
//     bench, and each member's server for them. A new verb that asks a member goes there.
//   - inspect has the snapshot that each member gives of itself, and the reasoning of `phx why`.
//   - history has what has happened to nodes and jobs, with a copy on every host.
//   - metrics serves snapshots to Prometheus, and ui to a browser.
//   - doctor tests how this machine can connect to the members.
//   - benchmark measures messages between two processes.
//   - demo runs the cluster and the job of `phx demo`.
//   - launch starts nodes on other machines over ssh.
//   - scaffold writes the project of `phx new`.
package admin
