// Package agent runs nodes in a lab that send numbered streams and report what
// they saw, for tests and benchmarks.
//
// An agent is a process of its own, so that it can be killed or paused: a copy of
// the running program, which must begin by calling Main. It uses only the public
// API, as a user's program would.
//
// agent_linux.go is the test's side, node_linux.go the agent's, and failover_linux.go
// a scenario that a test and a benchmark share.
package agent
