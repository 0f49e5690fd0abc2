package main

import (
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/extend"
)

func (c *cli) cpCommand() *cobra.Command { return &cobra.Command{Use: "cp", Hidden: true} }

func (c *cli) serveCopies(*host) extend.Service { return nil }

// copying is what serveCopies leaves in a host for the other services.
type copying struct{}
