package main

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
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

func TestEveryVerbHasExamplesWithRealFlags(t *testing.T) {
	root := newRoot()
	call := regexp.MustCompile(`\bphx ([^#|)\n]*)`)
	eachVerb(root, func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
		for _, match := range call.FindAllStringSubmatch(cmd.Example, -1) {
			line, _, _ := strings.Cut(match[1], " -- ")
			called, words, err := root.Find(strings.Fields(line))
			if err != nil {
				t.Errorf("phx %s: %v", line, err)
				continue
			}
			for _, word := range words {
				if name, isFlag := strings.CutPrefix(word, "--"); isFlag && called.Flag(name) == nil {
					t.Errorf("phx %s: %s has no flag %s", line, called.Name(), word)
				}
			}
		}
	})
}

func TestTheManualHasEveryVerbAndFlag(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*/*.md")
	if err != nil {
		t.Fatal(err)
	}
	var manual strings.Builder
	for _, page := range pages {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		manual.Write(text)
	}
	eachVerb(newRoot(), func(cmd *cobra.Command) {
		if !strings.Contains(manual.String(), cmd.CommandPath()) {
			t.Errorf("the manual lacks %s", cmd.CommandPath())
		}
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if !f.Hidden && !regexp.MustCompile(`--`+f.Name+`[^a-z-]`).MatchString(manual.String()) {
				t.Errorf("the manual lacks --%s of %s", f.Name, cmd.CommandPath())
			}
		})
	})
}
