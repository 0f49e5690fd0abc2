// Package netlab builds real networks out of Linux network namespaces, for tests
// and benchmarks: hosts, switches, firewalls, NATs and slow links. Switches and NATs
// are in lab_linux.go, and what a single host can do is in host_linux.go.
//
// No part of a lab is connected to the machine's own network. The namespaces
// have no names and live only as long as this process holds them, so labs never
// collide, and nothing is left behind even by a crash.
package netlab
