package main

import (
	"github.com/spf13/cobra"
)

func (c *cli) qsortCommand(*runFlags) *cobra.Command {
	return &cobra.Command{Use: "qsort", Hidden: true}
}
