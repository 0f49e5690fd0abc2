package main

import (
	"github.com/spf13/cobra"
)

func (c *cli) heatCommand(*runFlags) *cobra.Command { return &cobra.Command{Use: "heat", Hidden: true} }
