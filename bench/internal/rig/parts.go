//go:build linux

package rig

import (
	"context"
	"fmt"
	"strings"
)

// Part is one of a benchmark's measurements.
type Part struct {
	Name string
	Run  func(context.Context) error
}

// RunParts runs the part that only names, or all in turn if it is empty.
func RunParts(ctx context.Context, only string, parts ...Part) error {
	var names []string
	for _, p := range parts {
		if p.Name == only {
			return p.Run(ctx)
		}
		names = append(names, p.Name)
	}
	if only != "" {
		return fmt.Errorf("there is no part %q: choose among %s", only, strings.Join(names, ", "))
	}
	for _, p := range parts {
		if err := p.Run(ctx); err != nil {
			return err
		}
	}
	return nil
}
