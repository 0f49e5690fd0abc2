package main

import (
	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/extend"
)

func (c *cli) execCommand() *cobra.Command { return &cobra.Command{Use: "exec", Hidden: true} }

func (c *cli) serveCommands(*host) extend.Service { return nil }
