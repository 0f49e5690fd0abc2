package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/phx-grid/phx/vnode/cell"
)

// result is the outcome of a command. Its fields are what --json prints, and
// its text is what people get.
type result interface{ text() string }

func (c *cli) print(r result) error {
	if c.detached.Job != "" {
		return c.detached.keep(r)
	}
	if c.json {
		return json.NewEncoder(c.stdout).Encode(r)
	}
	_, err := io.WriteString(c.stdout, r.text())
	return err
}

// jobResult holds the fields that the result of every job has.
type jobResult struct {
	Job         string       `json:"job"`
	Seconds     float64      `json:"seconds"`
	Passed      bool         `json:"passed"`
	Digest      string       `json:"digest"`
	Moves       int          `json:"moves"`
	Checkpoints int          `json:"checkpoints"`
	Unsaved     int          `json:"unsaved_checkpoints,omitempty"`
	Recoveries  int          `json:"recoveries"`
	Resumed     bool         `json:"resumed"`
	Nodes       []nodeResult `json:"nodes"`
}

type nodeResult struct {
	Name    string  `json:"name"`
	Tasks   int64   `json:"tasks"`
	Work    float64 `json:"work"`
	BytesIn int64   `json:"bytes_in"`
	Left    bool    `json:"left"`
	Failed  bool    `json:"failed"`
}

func newJobResult(report cell.Report, seconds float64, passed bool, digest string) jobResult {
	r := jobResult{
		Job: report.Job, Seconds: seconds, Passed: passed, Digest: digest, Moves: report.Moves,
		Checkpoints: report.Checkpoints, Unsaved: report.Unsaved, Recoveries: report.Recoveries, Resumed: report.Resumed,
	}
	for _, n := range report.Nodes {
		r.Nodes = append(r.Nodes, nodeResult{n.Name, n.Tasks, n.Work, n.BytesIn, n.Left, n.Failed})
	}
	return r
}

func (r jobResult) verdict() string {
	if r.Passed {
		return "passed"
	}
	return "FAILED"
}

// report lays out an app's own rows of a [table], and below them what every job has.
func (r jobResult) report(rows ...string) string {
	rows = append(rows, "digest\t"+r.Digest, fmt.Sprintf("moves\t%d", r.Moves))
	if r.Checkpoints > 0 {
		rows = append(rows, fmt.Sprintf("checkpoints\t%d", r.Checkpoints))
	}
	if r.Unsaved > 0 {
		rows = append(rows, "unsaved\t"+r.unsavedNote())
	}
	if r.Recoveries > 0 {
		rows = append(rows, fmt.Sprintf("recoveries\t%d", r.Recoveries))
	}
	if r.Resumed {
		rows = append(rows, "resumed\tfrom the checkpoint of an earlier run")
	}
	return table(rows) + r.nodeTable()
}

func (r jobResult) unsavedNote() string {
	return english.Plural(r.Unsaved, "checkpoint", "") + " could not be written to --checkpoint-dir"
}

// nodeTable shows who did what, if there was more than one node.
func (r jobResult) nodeTable() string {
	if len(r.Nodes) < 2 {
		return ""
	}
	var work, tasks float64
	for _, n := range r.Nodes {
		work, tasks = work+n.Work, tasks+float64(n.Tasks)
	}
	rows := []string{"NODE\tWORK\tTASKS\tRECEIVED"}
	for _, n := range r.Nodes {
		name := n.Name
		switch {
		case n.Failed:
			name += " (failed)"
		case n.Left:
			name += " (left)"
		}
		share := percent(n.Work, work)
		if work == 0 { // the app does not measure it
			share = percent(float64(n.Tasks), tasks)
		}
		rows = append(rows, fmt.Sprintf("%s\t%d%%\t%d\t%s", name, share, n.Tasks, humanize.IBytes(uint64(n.BytesIn))))
	}
	return "\n" + table(rows)
}

// table lines up rows whose columns are separated by tabs.
func table(rows []string) string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	_ = w.Flush() // a Builder does not fail
	return b.String()
}

// shellWord quotes s if a POSIX shell would not take it as it is.
func shellWord(s string) string {
	special := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}
	if !strings.ContainsFunc(s, special) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// byOutcome has a line for each outcome, with the members that have had it.
func byOutcome[M any](members []M, describe func(M) (name, outcome string)) (text string) {
	var order []string
	names := map[string][]string{}
	for _, m := range members {
		name, outcome := describe(m)
		if names[outcome] == nil {
			order = append(order, outcome)
		}
		names[outcome] = append(names[outcome], name)
	}
	for _, outcome := range order {
		text += fmt.Sprintf("on %s: %s\n", strings.Join(names[outcome], ", "), outcome)
	}
	return text
}
