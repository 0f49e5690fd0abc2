// Package sweep runs a command once for each of many arguments, by the conventions of GNU
// parallel. It has everything but the scheduler: the caller decides where and when each task runs.
//
//   - [Options.Register] and [NewPlan] read a command line into a [Plan].
//   - [Open] reads the plan's arguments, and [Sweep.Tasks] yields a [Task] for each.
//   - [Runner.Run] executes a task on this machine, and returns its [Result].
//   - [Reporter.Report] prints and logs a result, and says whether to go on.
//
// Arguments pass through scan.go, list.go and maker.go, and results through report.go, with
// backlog.go for -k. Replacement strings and quoting are in internal/template.
//
// Plans, tasks and results are plain data that can be sent to other machines. Like file
// names, their strings need not be UTF-8.
package sweep
