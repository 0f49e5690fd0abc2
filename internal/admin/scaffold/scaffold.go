// Package scaffold starts a user's project, as a copy of the program in one of its folders.
// scaffold.go writes the files, and resolve.go has Go complete go.mod and go.sum.
package scaffold

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
)

const (
	module    = "github.com/phx-grid/phx"
	goVersion = "1.26.0"
)

// Models has the folder of each programming model's program.
var Models = map[string]string{"cells": "primes", "ranks": "rod", "tasks": "collatz"}

//go:embed primes/*.go rod/*.go collatz/*.go
var embedded embed.FS

// Create writes a module of that name, for one of the [Models], into dir, which must have nothing but hidden
// files, such as a new repository's. It returns the names of the files.
func Create(dir, name, model string) (names []string, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	present, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range present {
		if !strings.HasPrefix(entry.Name(), ".") {
			return nil, fmt.Errorf("%s is not empty: it has %s", dir, entry.Name())
		}
	}
	sources, _ := fs.Sub(embedded, Models[model]) // the name is valid,
	names, _ = fs.Glob(sources, "*")              // and so is the pattern
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, err
	}
	info, _ := debug.ReadBuildInfo() // every binary that Go modules built has it
	source := checkout()
	return append(names, "go.mod", "go.sum"), errors.Join(
		os.WriteFile(filepath.Join(dir, "go.mod"), []byte(goMod(name, info.Main, source)), 0o666),
		os.WriteFile(filepath.Join(dir, "go.sum"), goSum(info.Main, source), 0o666),
	)
}

// goMod requires the code that this phx is built from, so that the two speak the same protocol.
func goMod(name string, phx debug.Module, checkout string) string {
	// With a domain, a project called sort does not clash with the standard library.
	text := fmt.Sprintf("module example.com/%s\n\ngo %s\n", name, goVersion)
	switch {
	case phx.Sum == "" && checkout != "": // a clone may have commits that nobody can download
		return text + fmt.Sprintf("\nrequire %s v0.0.0\n\n// This is the clone that phx was built from.\nreplace %[1]s => %q\n", module, checkout)
	case strings.HasPrefix(phx.Version, "v"):
		return text + fmt.Sprintf("\nrequire %s %s\n", module, strings.TrimSuffix(phx.Version, "+dirty"))
	}
	return text // Go then takes the latest
}

// goSum has the checksums that phx was built with, as far as they are at hand. So Go
// need not ask the public database, which knows nothing of a private repository.
func goSum(phx debug.Module, checkout string) []byte {
	if checkout == "" {
		return nil
	}
	sums, _ := os.ReadFile(filepath.Join(checkout, "go.sum")) // Go looks up what is missing
	if mod, err := os.ReadFile(filepath.Join(checkout, "go.mod")); err == nil && phx.Sum != "" {
		listing := sha256.Sum256(fmt.Appendf(nil, "%x  go.mod\n", sha256.Sum256(mod))) // as the h1 format has it
		sums = fmt.Appendf(sums, "%s %s %s\n%[1]s %[2]s/go.mod h1:%[4]s\n", module, phx.Version, phx.Sum, base64.StdEncoding.EncodeToString(listing[:]))
	}
	return sums
}

// checkout returns the folder that this binary was built in, if it is on this machine.
func checkout() string {
	_, file, _, _ := runtime.Caller(0)
	root := filepath.Join(filepath.Dir(file), "../../..")
	mod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	if err != nil || !filepath.IsAbs(root) || !bytes.HasPrefix(mod, []byte("module "+module)) {
		return ""
	}
	return filepath.ToSlash(root)
}
