package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/admin/scaffold"
	"github.com/phx-grid/phx/internal/host/program"
)

func (c *cli) newCommand() *cobra.Command {
	model := "cells"
	cmd := &cobra.Command{
		Use:   "new DIR",
		Short: "Start a program of your own",
		Long: `Write a small Go module into a new or empty folder: a program, and its test under joins,
leaves and crashes. Choose tasks for independent calls, ranks for a loop in MPI's style, and
cells for handlers of messages.`,
		Example: "  phx new --model ranks myapp\n  phx run ./myapp --local 2",
		Args:    oneArg("the folder to create"),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := args[0]
			if dir == "" {
				return usageError{errors.New("the folder's name is empty")}
			}
			if scaffold.Models[model] == "" {
				return usageError{fmt.Errorf("there is no --model %q: choose tasks, ranks or cells", model)}
			}
			files, err := scaffold.Create(dir, program.Name(dir), model)
			if err != nil {
				return err
			}
			if err := scaffold.Resolve(cmd.Context(), dir); err != nil {
				c.console.printf("Go could not fetch the dependencies, so run `go mod tidy` in %s before you build: %v", dir, err)
			}
			return c.print(newResult{dir, files})
		},
	}
	cmd.Flags().StringVar(&model, "model", model, "the `kind` of program: tasks, ranks or cells")
	return cmd
}

type newResult struct {
	Dir   string   `json:"dir"`
	Files []string `json:"files"`
}

func (r newResult) text() string {
	return fmt.Sprintf(`Wrote %s. Next:

    cd %s
    go test                      # under joins, leaves and crashes
    go run .                     # on this machine
    phx run . --seed host:7470   # on a cluster

`, strings.Join(r.Files, ", "), shellWord(r.Dir))
}
