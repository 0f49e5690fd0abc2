// Phx runs parallel programs on machines that come and go.
// Run `phx help` for its commands.
package main

import (
	"context"
	"os"

	"github.com/phx-grid/phx/internal/host/child"
)

func main() {
	child.RestoreName()
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
