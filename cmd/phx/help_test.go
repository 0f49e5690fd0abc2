package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

func eachVerb(cmd *cobra.Command, f func(*cobra.Command)) {
	if !cmd.Hidden {
		f(cmd)
	}
	for _, sub := range cmd.Commands() {
		eachVerb(sub, f)
	}
}

func newRoot() *cobra.Command {
	return (&cli{stdout: io.Discard, console: newConsole(io.Discard)}).rootCommand()
}

// checkCall fails if the words after "phx" in an example name a verb or a long flag that does not exist.
func checkCall(root *cobra.Command, line string) error {
	line, _, _ = strings.Cut(line, " -- ")
	line = regexp.MustCompile(`'[^']*'`).ReplaceAllString(line, "WORD") // another program's flags
	called, words, err := root.Find(strings.Fields(line))
	if err != nil {
		return fmt.Errorf("phx %s: %w", line, err)
	}
	for _, word := range words {
		if name, isFlag := strings.CutPrefix(word, "--"); isFlag && called.Flag(name) == nil {
			return fmt.Errorf("phx %s: %s has no flag %s", line, called.Name(), word)
		}
	}
	return nil
}

func TestEveryVerbHasExamplesWithRealFlags(t *testing.T) {
	root := newRoot()
	call := regexp.MustCompile(`\bphx ([^#|)\n]*)`)
	eachVerb(root, func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for _, match := range call.FindAllStringSubmatch(cmd.Example, -1) {
			if err := checkCall(root, match[1]); err != nil {
				t.Error(err)
			}
		}
	})
}
