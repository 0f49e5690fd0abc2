package main

import (
	"io"
	"os"
	"strings"
	"testing"
)

// None of these gets as far as ssh, which is only looked up.
func TestLaunchRefusesBadInputBeforeItStarts(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for line, want := range map[string]struct {
		code   int
		phrase string
	}{
		"":                          {exitUsage, "name the hosts"},
		"n[2-1]":                    {exitUsage, "backwards"},
		"a --parallel 0":            {exitUsage, "--parallel"},
		"a --links quic":            {exitUsage, "add tcp"},
		"a --memory much":           {exitUsage, "--memory"},
		"a --lifetime 0":            {exitUsage, "--lifetime"},
		"a --listen b:c":            {exitUsage, "not an address"},
		"a --name b":                {exitUsage, "--name"},
		"--hosts absent":            {exitFailure, "absent"},
		"--hosts " + os.DevNull:     {exitFailure, "no host in"},
		"a --ssh ./absent":          {exitFailure, "--ssh"},
		"a --binary launch_test.go": {exitFailure, "no build of phx"},
	} {
		var stderr strings.Builder
		code := execute(t.Context(), append([]string{"launch", "--ssh", self}, strings.Fields(line)...), io.Discard, &stderr)
		if code != want.code || !strings.Contains(stderr.String(), want.phrase) {
			t.Errorf("phx launch %s: exit code %d and %q, want %+v", line, code, &stderr, want)
		}
	}
}
