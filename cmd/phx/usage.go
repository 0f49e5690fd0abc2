package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// This file has the messages for the mistakes in a command line that any verb may meet.

// checkUsage makes root refuse such mistakes. Call it once root has its verbs and its outputs.
func (c *cli) checkUsage(root *cobra.Command) {
	root.Args = noVerb
	root.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	root.SetFlagErrorFunc(explainFlag)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		cmd.Flags().Visit(func(f *pflag.Flag) { err = errors.Join(err, checkText(f)) })
		c.begun = err == nil
		return err
	}

	// Cobra's own verbs would answer a wrong word with their help, and succeed.
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				if topic, _, _ := root.Find(args); topic == root {
					return noVerb(root, args)
				}
				return nil
			}
		case "completion":
			cmd.Args = cobra.ArbitraryArgs
			cmd.RunE = func(*cobra.Command, []string) error {
				return usageError{errors.New("name the shell: bash, zsh, fish or powershell")}
			}
		}
	}
}

// noVerb is for the words that are left when root has found none of its verbs.
func noVerb(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	root.SuggestionsMinimumDistance = 2 // which two swapped letters are
	meant := root.SuggestionsFor(args[0])
	if app, _, _ := root.Find([]string{"run", args[0]}); app.Name() == args[0] {
		meant = []string{"run " + args[0]}
	}
	if len(meant) == 0 {
		return fmt.Errorf("there is no command %q", args[0])
	}
	return fmt.Errorf("there is no command %q: did you mean `phx %s`?", args[0], strings.Join(meant, "` or `phx "))
}

// noArgs is for a verb that takes only flags.
func noArgs(cmd *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return nil
	case strings.Contains(cmd.Example, cmd.CommandPath()+" --seed"): // it needs no more than that
		return fmt.Errorf("%s takes no argument: if %q is a member's address, write --seed %[2]s", cmd.Name(), args[0])
	}
	return fmt.Errorf("%s takes no argument: %q may lack its flag", cmd.Name(), args[0])
}

// oneArg accepts exactly one argument, and says what it is for.
func oneArg(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one argument, %s", cmd.Name(), what)
		}
		return nil
	}
}

// explainFlag looks for the reason why cmd does not know a flag.
func explainFlag(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if !cmd.HasParent() && cmd.Flags().NArg() > 0 {
		return noVerb(cmd, cmd.Flags().Args())
	}
	if name, _, _ := strings.Cut(unknown.GetSpecifiedShortnames(), "="); cmd.Flag(name) != nil {
		return fmt.Errorf("write -%s with two dashes, as --%[1]s", name)
	}
	return err
}

// checkText refuses what a flag for any text gets from a script's unset variable:
// nothing, or the next flag. That would quietly mean another cluster, token or file.
func checkText(f *pflag.Flag) error {
	value := f.Value.String()
	if list, ok := f.Value.(pflag.SliceValue); ok {
		value = strings.Trim(strings.Join(list.GetSlice(), ","), ", ")
	} else if f.Value.Type() != "string" {
		return nil
	}
	what, _ := pflag.UnquoteUsage(f)
	if value == "" || strings.HasPrefix(value, "--") {
		return fmt.Errorf("--%s needs a %s, and got %q", f.Name, what, value)
	}
	if _, err := strconv.ParseUint(value, 10, 16); err == nil && what == "host:port" {
		return fmt.Errorf("--%s needs a host:port, and got only the port %s", f.Name, value)
	}
	return nil
}
