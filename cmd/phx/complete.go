package main

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/control"
)

// completeTimeout is as long as somebody will wait after pressing Tab.
const completeTimeout = time.Second

// addCompletions teaches the shell what cobra cannot know: the cluster's members and
// jobs, and the values of flags.
func (c *cli) addCompletions(cmd *cobra.Command) {
	members := c.completeFromStatus(func(s control.Status) (names []string) {
		for _, m := range s.Members {
			names = append(names, m.Name)
		}
		return names
	})
	jobs := c.completeFromStatus(func(s control.Status) (ids []string) {
		for _, j := range s.Jobs {
			ids = append(ids, j.ID)
		}
		return ids
	})
	switch cmd.Name() {
	case "leave", "ping", "bench":
		cmd.ValidArgsFunction = firstOnly(members)
	case "cancel", "pause", "resume", "wait", "logs", "why":
		cmd.ValidArgsFunction = firstOnly(jobs)
	}
	for flag, complete := range map[string]cobra.CompletionFunc{
		"on":        members,
		"stacks":    members,
		"links":     cobra.FixedCompletions(allLinks, cobra.ShellCompDirectiveNoFileComp),
		"log-level": cobra.FixedCompletions([]string{"debug", "info", "warn", "error"}, cobra.ShellCompDirectiveNoFileComp),
	} {
		if cmd.LocalFlags().Lookup(flag) != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag, complete) // it fails only for a flag that is missing or has one
		}
	}
	for _, sub := range cmd.Commands() {
		c.addCompletions(sub)
	}
}

// firstOnly is for a verb that takes one argument.
func firstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, word string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, word)
	}
}

// completeFromStatus offers nothing if no cluster is given, or it does not answer.
func (c *cli) completeFromStatus(words func(control.Status) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), completeTimeout)
		defer cancel()
		var status control.Status
		if a, err := c.clusterToAsk(ctx); err == nil {
			status, _ = a.Client().Status(ctx)
		}
		return slices.Compact(slices.Sorted(slices.Values(words(status)))), cobra.ShellCompDirectiveNoFileComp
	}
}
