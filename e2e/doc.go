// Package e2e tests phx as its users meet it: as real processes, built from
// this checkout, that talk over loopback and are sent real signals. The build has
// the tag e2e, which adds only a brake on the workers of LU and heat; see
// cmd/phx/brake.go.
//
// The tests in netns_*_test.go put them behind real firewalls and NATs, in
// network namespaces. They need Linux, root, iproute2 and nftables, and skip
// without them unless PHX_TEST_NETNS is "required".
//
// A worker that a test stops is continued once it has been declared failed. For
// a longer stop:
//
//	go test ./e2e -run TestAStoppedWorkerReturnsToWork -stop-for 60s
//
// Each test has a home folder and a token of its own, and ends every process
// that it started. On Linux they also die with the test binary.
package e2e
