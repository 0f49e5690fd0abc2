package sweep

import (
	"cmp"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Action is what a scheduler is to do after a result.
type Action int

// The actions, from the mildest.
const (
	Continue    Action = iota
	StartNoMore        // let the running tasks finish, and report them
	KillNow            // kill the running tasks, and do not report them
)

// Halt is the value of --halt. The zero value never halts.
type Halt struct {
	Action Action
	// On says which tasks count: "fail", "success" or "done".
	On string
	// Limit is a number of tasks, or with Percent a share of all tasks.
	Limit   float64
	Percent bool
}

var (
	haltPattern = regexp.MustCompile(`^(now|soon),(fail|success|done)=(?:([0-9]+)|([0-9.]+)%)$`)
	olderHalts  = map[string]string{"0": "never", "1": "soon,fail=1", "2": "now,fail=1", "-1": "soon,success=1", "-2": "now,success=1"}
)

func (h *Halt) set(s string) error {
	if s = cmp.Or(olderHalts[s], s); s == "never" {
		*h = Halt{}
		return nil
	}
	if strings.HasSuffix(s, "%") && !strings.Contains(s, ",") {
		s = "soon,fail=" + s
	}
	bad := errors.New("want never, or now or soon and then fail, success or done with a number, as in now,fail=1 or soon,fail=10%")
	parts := haltPattern.FindStringSubmatch(s)
	if parts == nil {
		return bad
	}
	limit, err := strconv.ParseFloat(parts[3]+parts[4], 64)
	*h = Halt{Action: StartNoMore, On: parts[2], Limit: limit, Percent: parts[4] != ""}
	if parts[1] == "now" {
		h.Action = KillNow
	}
	if err != nil || limit == 0 || h.Percent && limit > 100 {
		return bad
	}
	return nil
}

// ExitError is the exit status of a sweep that could not be run or reported.
const ExitError = 255

// maxFailures is the exit status if more than 100 tasks have failed.
const maxFailures = 101

// tally counts results, and derives from them when to halt and the exit status.
type tally struct {
	halt         Halt
	total        int // of all tasks; known if halt.Percent
	done, failed int
	action       Action
	cause        Result // the one that set action
}

// add counts r, and reports whether that halts the sweep.
func (t *tally) add(r Result) (halts bool) {
	if t.done++; r.Failed() {
		t.failed++
	}
	count := t.done
	switch t.halt.On {
	case "fail":
		count = t.failed
	case "success":
		count -= t.failed
	}
	if t.halt.Action == Continue || t.action != Continue || t.measure(count) < t.halt.Limit {
		return false
	}
	t.action, t.cause = t.halt.Action, r
	return true
}

// measure returns a number of tasks in the unit of the limit.
func (t *tally) measure(count int) float64 {
	if t.halt.Percent {
		return float64(100*count) / float64(max(t.total, 1))
	}
	return float64(count)
}

func (t *tally) exitStatus() int {
	switch halted := t.action != Continue; {
	case halted && t.halt.On == "success":
		return 0
	case halted && !t.halt.Percent && t.halt.Limit == 1:
		if t.cause.TimedOut || t.cause.Exit < 0 {
			return ExitError
		}
		return min(t.cause.Exit, ExitError) // Windows has greater ones
	}
	return min(int(math.Ceil(t.measure(t.failed))), maxFailures)
}
