//go:build !linux

package main

import "errors"

func serveAsAgent() {}

func reportNamespaces(_, _ int) {
	fatal(errors.New("the rest needs the network namespaces of Linux"))
}
