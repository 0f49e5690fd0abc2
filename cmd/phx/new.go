package main

import (
	"github.com/spf13/cobra"
)

func (c *cli) newCommand() *cobra.Command { return &cobra.Command{Use: "new", Hidden: true} }
