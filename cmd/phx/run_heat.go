package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"io"

	"github.com/spf13/cobra"

	"github.com/phx-grid/phx/apps/heat"
	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

func (c *cli) heatCommand(run *runFlags) *cobra.Command {
	var cfg heat.Config
	var out string
	cmd := &cobra.Command{
		Use:   "heat",
		Short: "Let heat spread over a plate, and compare with the analytic solution",
		Long: `Solve the heat equation on a square plate with a five-point stencil, and compare
the result with the analytic solution. One edge is kept warm, and a pattern of
hot and cold spots fades. That takes about N²/2 steps.`,
		Example: "  phx run heat --out plate.png\n  phx run heat --n 8192 --steps 5000 --seed host:7470",
		Args:    noArgs,
	}
	cmd.PreRunE = func(*cobra.Command, []string) error { return asUsage(cfg.Check()) }
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return c.spreadHeat(cmd.Context(), run, cfg, out) }
	flags := cmd.Flags()
	flags.IntVar(&cfg.N, "n", 512, "the plate has `N` points along a side")
	flags.IntVar(&cfg.Steps, "steps", 2000, "take at most `N` steps")
	flags.Float64Var(&cfg.Tolerance, "tolerance", 1e-3, "stop once no temperature changes at more than this `rate`")
	flags.IntVar(&cfg.Block, "block", 0, "a cell has at most `N` points along a side (default: chosen for the size)")
	flags.StringVar(&out, "out", "", "draw the plate into this PNG `file`")
	return cmd
}

func (c *cli) spreadHeat(ctx context.Context, run *runFlags, cfg heat.Config, outName string) error {
	out, err := c.prepareOutput(outName)
	if err != nil {
		return err
	}
	var passed bool
	plate, err := drive(ctx, c, run, func(ctx context.Context, n *node.Node, opts cell.Options) (*heat.Result, error) {
		cfg.Options = opts
		plate, err := heat.Solve(ctx, n, cfg)
		if err != nil {
			return nil, err
		}
		if passed = plate.Error <= plate.Bound; !passed {
			return plate, failedCheck(fmt.Errorf("the result fails its check: it is %.3g from the analytic solution, and must be within %.3g", plate.Error, plate.Bound))
		}
		return plate, out.Write(func(w io.Writer) error { return png.Encode(w, glowing(plate.Image)) })
	})
	if plate == nil {
		return err
	}
	return errors.Join(err, c.print(heatResult{
		jobResult: newJobResult(plate.Report, plate.Elapsed.Seconds(), passed, plate.Digest),
		N:         cfg.N, Steps: plate.Steps, MaxError: measure(plate.Error),
	}))
}

// glowing gives shades of grey the colours of hot iron.
func glowing(g *image.Gray) image.Image {
	palette := make(color.Palette, 256)
	for shade := range palette {
		channel := func(from int) uint8 { return uint8(min(max(4*(shade-from), 0), 255)) }
		palette[shade] = color.RGBA{R: channel(24), G: channel(80), B: channel(136), A: 255}
	}
	return &image.Paletted{Pix: g.Pix, Stride: g.Stride, Rect: g.Rect, Palette: palette}
}

type heatResult struct {
	N        int     `json:"n"`
	Steps    int     `json:"steps"`
	MaxError measure `json:"max_error"`
	jobResult
}

func (r heatResult) text() string {
	return r.report(
		fmt.Sprintf("n\t%d", r.N),
		fmt.Sprintf("steps\t%d", r.Steps),
		fmt.Sprintf("time\t%.3f s", r.Seconds),
		fmt.Sprintf("error\t%.2g (%s)", r.MaxError, r.verdict()),
	)
}
