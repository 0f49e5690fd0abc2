package main

import (
	"github.com/spf13/cobra"
)

func (c *cli) stopCommand() *cobra.Command { return &cobra.Command{Use: "stop", Hidden: true} }
