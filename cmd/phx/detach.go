package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/extend"
)

type detachFlags struct{}

func (f *detachFlags) register(*pflag.FlagSet) {}

// detachable gives run, and each of its apps, the meaning of --detach.
func (c *cli) detachable(*cobra.Command, *runFlags) {}

func (c *cli) serveDetached(*host) extend.Service { return nil }
