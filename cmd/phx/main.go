// Phx runs parallel programs on machines that come and go.
// Run `phx help` for its commands.
package main

import (
	"context"
	"os"
)

func main() {
	os.Exit(execute(context.Background(), os.Args[1:], os.Stdout, os.Stderr))
}
