package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/phx-grid/phx/internal/token"
)

// A node's programs get its environment.
func TestANodeDropsTheTokenThatLost(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte(token.New()), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv(token.Env, "the token that was replaced")
	t.Setenv(seedEnv, "")
	var stderr strings.Builder
	if code := execute(t.Context(), []string{"run", "lu", "--n", "2", "--token-file", file}, io.Discard, &stderr); code != 0 {
		t.Fatal(&stderr)
	}
	if old, set := os.LookupEnv(token.Env); set {
		t.Errorf("%s is still %q", token.Env, old)
	}
}
