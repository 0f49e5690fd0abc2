package inspect

import (
	"cmp"
	"fmt"
	"slices"
)

const (
	// longSeconds is the age from which a handler or a call is reported. A healthy
	// job has younger ones all the time.
	longSeconds = 2
	// maxAlike bounds the sentences of one kind.
	maxAlike = 3
)

// Explain says in sentences why a job makes no progress, the likeliest cause first. c
// must have been gathered with [Query.Job]. It returns nil if there is no such job.
func Explain(c Cluster, job string) []string {
	v := c.About(job)
	if v.Job == nil && len(v.Nodes) == 0 {
		return nil
	}
	e := &explainer{View: v, cluster: c}
	// A cause earlier in this list can bring about the later ones.
	for _, find := range []func(){e.silence, e.stuckWorkers, e.driver, e.tasks, e.pauses, e.missing, e.unheld, e.unwanted, e.fullSends, e.otherWaits} {
		limit := len(e.causes) + maxAlike
		if find(); len(e.causes) > limit {
			e.causes[limit-1] += fmt.Sprintf(" (And %d more of the kind.)", len(e.causes)-limit)
			e.causes = e.causes[:limit]
		}
	}
	if len(e.causes) == 0 {
		e.standstill()
	}
	return e.causes
}

type explainer struct {
	View
	cluster Cluster
	causes  []string
}

func (e *explainer) say(format string, args ...any) {
	e.causes = append(e.causes, fmt.Sprintf(format, args...))
}

// stacksOf says how to see where a member's code is.
func stacksOf(name string) string { return "`--stacks " + name + "` shows where it is." }

func (e *explainer) silence() {
	var silent, addrs []string
	for _, p := range e.Nodes {
		if p.Silent && !e.isAwayDriver(p) {
			silent, addrs = append(silent, p.Name), append(addrs, e.cluster.Node(p.ID).Addrs...)
		}
	}
	if len(silent) > 0 {
		cause := fmt.Sprintf("There is no answer from %s. The process may be stopped, overloaded or cut off.", list(silent))
		if len(addrs) > 0 {
			cause += fmt.Sprintf(" If it still runs, `--seed %s` asks it directly.", addrs[0])
		}
		e.causes = append(e.causes, cause)
	}
}

// isAwayDriver reports whether [explainer.driver] accounts for a member's silence.
func (e *explainer) isAwayDriver(p Part) bool {
	n := e.cluster.Node(p.ID)
	return e.Job != nil && n.drivesAndIsAway(e.Job.ID, e.Job.Driver)
}

func (e *explainer) stuckWorkers() {
	for name, w := range e.workers {
		if w.Stuck {
			e.say("The worker on %s is stuck or overloaded. %s", name, stacksOf(name))
		}
	}
}

func (e *explainer) driver() {
	j := e.Job
	if j == nil {
		return
	}
	switch name := e.cluster.Node(j.Driver).Name; {
	case j.Stuck:
		e.say("The driver on %s is stuck, most likely on its disk or on the source of a SendFrom. %s", name, stacksOf(name))
	case j.DiskSeconds >= longSeconds:
		e.say("The driver on %s has been waiting for its disk for %s, to finish a checkpoint.", name, Age(j.DiskSeconds))
	case j.Waiting == AwayDriver:
		e.say("The job is waiting for its driver on %s, which is away. The workers keep the job for its --driver-wait, "+
			"and `phx cancel %s` frees them now.", name, j.ID)
	case j.State == Paused:
		e.say("The job is paused: `phx resume %s` lets it go on.", j.ID)
	case j.State == Queued:
		e.say("The job is waiting for %s. It is queued, with priority %d.", j.Waiting, j.Priority)
	case j.Waiting != "":
		e.say("The job is waiting for %s.", j.Waiting)
	}
}

func (e *explainer) tasks() {
	type placed struct {
		Task
		node string
	}
	var long []placed
	for name, w := range e.workers {
		for _, t := range w.Running {
			if t.AgeSeconds >= longSeconds {
				long = append(long, placed{t, name})
			}
		}
	}
	slices.SortStableFunc(long, func(a, b placed) int { return cmp.Compare(b.AgeSeconds, a.AgeSeconds) })
	for _, t := range long {
		hint := " " + stacksOf(t.node)
		if t.Number > 0 && (e.Job == nil || !e.Job.Program) { // it may be a command, which no stack shows
			hint = ""
		}
		e.say("On %s, %s has been running for %s.%s", t.node, t.Task, Age(t.AgeSeconds), hint)
	}
}

// still reports whether the job's cells have done nothing for long.
func (e *explainer) still() bool { return e.Job != nil && e.Job.StillSeconds >= longSeconds }

func (e *explainer) pauses() {
	if !e.still() {
		return
	}
	paused := map[Pause][]string{}
	for name, w := range e.workers {
		paused[w.Paused] = append(paused[w.Paused], name)
	}
	if names := paused[ForDriver]; names != nil {
		e.say("The handlers on %s pause, because the driver does not read their output. %s "+
			"A driver that streams both ways needs a goroutine for Recv.", list(names), e.drive())
	}
	if names := paused[ForOthers]; names != nil {
		e.say("The handlers on %s pause, because other nodes do not take their messages.", list(names))
	}
	if names := paused[ForCheckpoint]; names != nil {
		e.say("The handlers on %s pause until the checkpoint is complete.", list(names))
	}
}

// missing names the cells that others wait for in a collective, and that have not called it.
func (e *explainer) missing() {
	var waits []Wait
	waiting := map[uint64]bool{}
	for _, w := range e.workers {
		if len(w.Waits) >= MaxWaits { // a cell that is not listed may be waiting too
			return
		}
		for _, wait := range w.Waits {
			waits, waiting[wait.Cell] = append(waits, wait), true
		}
	}
	slices.SortFunc(waits, func(a, b Wait) int { return cmp.Compare(a.Cell, b.Cell) })
	var absent []uint64
	example := ""
	for _, wait := range waits {
		for _, id := range wait.For {
			if !waiting[id] {
				absent, example = append(absent, id), cmp.Or(example, wait.Text)
			}
		}
	}
	if slices.Sort(absent); len(absent) == 0 || !e.still() {
		return
	}
	var names []string
	for _, id := range slices.Compact(absent) {
		names = append(names, fmt.Sprint("cell ", id))
	}
	e.say("A collective waits for %s, which did not call it, and perhaps for more that would come through them: %s.", list(names), example)
}

// drive says what the app's Drive is doing.
func (e *explainer) drive() string {
	if len(e.Job.Calls) == 0 {
		return "Drive is in its own code: " + stacksOf(e.cluster.Node(e.Job.Driver).Name)
	}
	var calls []string
	for _, c := range e.Job.Calls {
		calls = append(calls, c.String())
	}
	return "Drive is blocked in " + list(calls) + "."
}

// standstill has the causes that hold only if nothing else is wrong.
func (e *explainer) standstill() {
	j := e.Job
	var later Tally
	var running, ready int
	for _, w := range e.workers {
		running, ready = running+len(w.Running), ready+w.Ready
		for _, m := range w.Later {
			later.Add(m)
		}
	}
	switch putOff := later.Mail(); {
	case j == nil || !j.HasCells():
		e.idleProcesses()
	case !e.still() || running > 0:
		e.say("The job is at work: nothing in it has been waiting for long.")
	case j.Tasks != nil && ready > 0:
		e.say("The job waits for cores: other jobs run in the place of its tasks.")
	case j.Tasks != nil && j.Tasks.Waiting > 0:
		e.say("No task has ended for %s, and none starts until the driver's results are taken: its output may be blocked.", Age(j.StillSeconds))
	case j.Tasks != nil:
		e.say("No task has ended for %s. The driver waits for more input, or for its output to be read.", Age(j.StillSeconds))
	case j.Doing != "" && len(j.Awaited) > 0:
		var names []string
		for _, id := range j.Awaited {
			names = append(names, e.cluster.Node(id).Name)
		}
		e.say("The driver is %s, and waits for %s.", j.Doing, list(names))
	case ready > 0:
		e.say("The job waits for cores: it has %s ready, and other jobs' handlers run in their place.", count(int64(ready), "cell"))
	case len(putOff) > 0:
		e.say("No handler has run for %s, and the cells put off all their messages as Later: %s. "+
			"They wait for a message that nobody has sent, or that is behind one put off from the same sender. %s",
			Age(j.StillSeconds), putOff[0], e.drive())
	case len(j.Calls) > 0:
		e.say("No handler has run for %s, and no message waits for a cell. %s No cell is going to answer it.", Age(j.StillSeconds), e.drive())
	default:
		e.say("The cells have had nothing to do for %s. %s", Age(j.StillSeconds), e.drive())
	}
}
