//go:build race

package netsim

func init() { raceDetector = true }
