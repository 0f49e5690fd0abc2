// Package e2e tests phx as its users meet it: as real processes, built from
// this checkout, that talk over loopback and are sent real signals.
//
// Each test has a home folder and a token of its own, and ends every process
// that it started.
package e2e
