package main

import (
	"github.com/spf13/cobra"
)

func (c *cli) waitCommand() *cobra.Command { return &cobra.Command{Use: "wait", Hidden: true} }
