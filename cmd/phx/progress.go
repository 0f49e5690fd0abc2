package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/phx-grid/phx/vnode/cell"
)

const (
	// A log gets a line for each tenth of the job, but no more often than
	// plainPause. It also gets one after plainSilence, to show that the job lives.
	plainPause   = 2 * time.Second
	plainSilence = time.Minute
	// waitPause keeps the brief waits of a healthy job out of a log.
	waitPause = time.Second

	minBarColumns, maxBarColumns = 8, 40
)

// progressView shows a job: as a bar on a terminal, and as sparse lines elsewhere.
type progressView struct {
	console *console
	folder  string // of the checkpoints
	// work measures Done, and tasks the handlers, for a job that reports no work.
	work, tasks rateMeter
	shown       cell.Progress // the last one
	started     bool
	// introduced is set if the job's ID and nodes have been printed already.
	introduced bool
	// checkpointShown is set if the first checkpoint is not to be announced.
	checkpointShown bool
	stalled         bool // no work has been seen since a recovery began

	// What was last written to a log.
	beganAt, lineAt time.Time
	linePercent     int
	waiting         string
	waitingAt       time.Time // zero once the wait has been logged
}

func newProgressView(c *console, checkpointDir string) *progressView {
	return &progressView{console: c, folder: checkpointDir}
}

func (v *progressView) onProgress(p cell.Progress) { v.update(time.Now(), p) }

func (v *progressView) update(now time.Time, p cell.Progress) {
	if v.beganAt.IsZero() {
		v.beganAt, v.lineAt = now, now
	}
	if p.Waiting != "" || v.shown.Waiting != "" || p.Recoveries > v.shown.Recoveries || p.Done < v.shown.Done {
		// A recovery or a resume makes Done jump, which says nothing of the rate.
		v.work, v.tasks = rateMeter{}, rateMeter{}
		v.linePercent = percent(p.Done, p.Total)
	}
	tasks := 0.0
	for _, n := range p.Nodes {
		tasks += float64(n.Tasks)
	}
	v.work.note(now, p.Done)
	v.tasks.note(now, tasks)
	v.printNodes(p)
	v.printRecovery(p)
	if v.shown, v.shown.Nodes = p, nil; v.started { // until then nothing is printed of them
		v.shown.Nodes = slices.Clone(p.Nodes)
	}
	if v.console.width != nil {
		v.console.setStatus(v.bar(now, p, v.console.width()-1))
	} else {
		v.printProgress(now, p)
	}
}

func (v *progressView) close() { v.console.setStatus("") }

// printEvent prints a line that stays, also on a terminal.
func (v *progressView) printEvent(p cell.Progress, format string, args ...any) {
	v.console.printf("%3d%%  %s", percent(p.Done, p.Total), fmt.Sprintf(format, args...))
}

// printNodes prints a line for each node that has come or gone. Nodes are listed
// in order of arrival, so their places identify them where names repeat.
func (v *progressView) printNodes(p cell.Progress) {
	// Nodes answer one by one, and the job starts with all that have by the time it places its cells.
	starts := !v.started
	if starts && (p.Waiting != "" || !slices.ContainsFunc(p.Nodes, func(n cell.NodeReport) bool { return n.Cells > 0 || p.Unit == "tasks" })) {
		return
	}
	if v.started = true; starts && !v.introduced {
		v.console.printf("job %s runs on %s", p.Job, countNodes(p))
	}
	for i, n := range p.Nodes {
		var was cell.NodeReport
		if i < len(v.shown.Nodes) {
			was = v.shown.Nodes[i]
		} else if !starts {
			v.printEvent(p, "+ %s joined", n.Name)
		}
		switch {
		case n.Failed && !was.Failed:
			v.printEvent(p, "! %s failed", n.Name)
		case n.Failed:
		case n.Left && !was.Left:
			v.printEvent(p, "- %s left", n.Name)
		case was.Failed:
			v.printEvent(p, "+ %s is back", n.Name)
		case n.Leaving && !was.Leaving && !n.Left:
			v.printEvent(p, "  %s is leaving", n.Name)
		}
	}
}

// printRecovery prints a line when the job first has something to go back to,
// when it goes back, and when it gets going again.
func (v *progressView) printRecovery(p cell.Progress) {
	switch {
	case p.Checkpoints == 0 || v.shown.Checkpoints > 0 || v.checkpointShown:
	case v.folder != "":
		v.printEvent(p, "  first checkpoint written to %s", v.folder)
	default:
		v.printEvent(p, "  first checkpoint taken")
	}
	if p.Unsaved > 0 && v.shown.Unsaved == 0 {
		v.printEvent(p, "! a checkpoint could not be written to its folder, so --resume cannot use it")
	}
	switch {
	case p.Recoveries > v.shown.Recoveries:
		v.printEvent(p, "  recovery %d: the lost work is done again", p.Recoveries)
		v.stalled = true
	case v.stalled && (v.work.hasRisen() || p.Total == 0 && v.tasks.hasRisen()):
		v.printEvent(p, "  work resumes")
		v.stalled = false
	}
}

func (v *progressView) printProgress(now time.Time, p cell.Progress) {
	if p.Waiting != v.waiting {
		v.waiting, v.waitingAt = p.Waiting, now
	}
	done, quiet := percent(p.Done, p.Total), now.Sub(v.lineAt)
	newWait := p.Waiting != "" && !v.waitingAt.IsZero() && now.Sub(v.waitingAt) >= waitPause
	switch {
	case p.Total == 0 && p.Waiting == "": // there are no tenths to go by, so the lines get rarer
		if quiet < max(plainPause, min(plainSilence, v.lineAt.Sub(v.beganAt))) || quiet < plainSilence && !v.tasks.hasRisen() {
			return
		}
		v.console.printf("      %s", v.summary(now, p))
	case newWait || quiet >= plainSilence || (quiet >= plainPause && done/10 > v.linePercent/10):
		v.printEvent(p, "%s", v.summary(now, p))
	default:
		return
	}
	v.lineAt, v.linePercent, v.waitingAt = now, done, time.Time{}
}

func (v *progressView) bar(now time.Time, p cell.Progress, columns int) string {
	if p.Total == 0 {
		return v.summary(now, p)
	}
	done := percent(p.Done, p.Total)
	head, tail := fmt.Sprintf("%3d%%  ", done), v.summary(now, p)
	// The summary gets a steady share of the line, so that the bar does not jitter.
	room := min(maxBarColumns, columns-len(head)-2-max(42, utf8.RuneCountInString(tail)))
	if room < minBarColumns {
		return head + tail
	}
	full := room * done / 100
	return head + strings.Repeat("█", full) + strings.Repeat("░", room-full) + "  " + tail
}

func (v *progressView) summary(now time.Time, p cell.Progress) string {
	if p.Waiting != "" {
		return waitingNote(p.Waiting)
	}
	if rate, underWay := v.work.rate(now); rate > 0 && p.Total == 0 {
		return fmt.Sprintf("%s/s on %s", amount(rate, p.Unit), countNodes(p))
	} else if rate > 0 {
		left := time.Duration(min(max(0, (p.Total-p.Done)/rate-underWay.Seconds()), 1e9)+1) * time.Second
		return fmt.Sprintf("%s/s on %s, %v left", amount(rate, p.Unit), countNodes(p), left)
	}
	if rate, _ := v.tasks.rate(now); rate > 0 && p.Done == 0 {
		return fmt.Sprintf("%s/s on %s", amount(rate, "tasks"), countNodes(p))
	}
	return countNodes(p)
}

// amount joins a prefix to a symbol, as in 2.0 GFLOP, but not to a word: 2.0M numbers.
// Less than one has no prefix, and two digits.
func amount(n float64, unit string) string {
	if n < 1 {
		return fmt.Sprintf("%.*f %s", 1-int(math.Floor(math.Log10(n))), n, unit)
	}
	scaled, prefix := humanize.ComputeSI(n)
	if unit == strings.ToUpper(unit) {
		return fmt.Sprintf("%.1f %s%s", scaled, prefix, unit)
	}
	return fmt.Sprintf("%.1f%s %s", scaled, prefix, unit)
}

func countNodes(p cell.Progress) string { return english.Plural(present(p), "node", "") }

// present counts the nodes that work on the job now.
func present(p cell.Progress) (count int) {
	for _, n := range p.Nodes {
		if !n.Left && !n.Failed {
			count++
		}
	}
	return count
}

func waitingNote(what string) string { return "waiting for " + what }

// percent rounds down, so that 100 means done.
func percent(part, whole float64) int {
	if share := part / whole; whole > 0 && share > 0 {
		return int(100 * min(1, share))
	}
	return 0
}
