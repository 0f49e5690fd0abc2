package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/internal/token"
)

type tokenResult struct {
	Token  string `json:"token"`
	Source string `json:"source"`
}

func (r tokenResult) text() string { return r.Token + "\n" }

func (c *cli) tokenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "token",
		Short: "Print the cluster's token",
		Long: `Print the token that phx uses on this machine.

It comes from --token-file, else $PHX_TOKEN, else phx/token in your config
folder. Whoever has it can join the cluster, see its data and run jobs on it.`,
		Example: "  PHX_TOKEN=$(ssh host phx token) phx join --seed host",
		Args:    noArgs,
		RunE: func(*cobra.Command, []string) error {
			t, err := token.Find(c.tokenFile)
			if errors.Is(err, token.ErrMissing) {
				return fmt.Errorf("%w here: `phx start` makes one, and a member's machine has that of its cluster", token.ErrMissing)
			}
			if err != nil {
				return err
			}
			return c.print(tokenResult{t.Secret, t.Source})
		},
	}
}
