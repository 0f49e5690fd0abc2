package sweep

import "time"

// Task is one run of the command.
type Task struct {
	// Seq counts from 1. The same plan and inputs always give the same numbers.
	Seq int
	// Args are the task's arguments, one for each source or column.
	Args []string
	// Command is what the user is shown. It is never executed.
	Command string
	// Argv is the program to execute, and its arguments.
	Argv []string
	// Timeout limits each try, unless it is 0.
	Timeout time.Duration `cbor:",omitempty"`
	// Tries is how often a failing task is run. 0 means once.
	Tries int `cbor:",omitempty"`
	// Transfer has the files to put into the task's folder before it runs, and Return those
	// to bring back afterwards.
	Transfer []File `cbor:",omitempty"`
	Return   []File `cbor:",omitempty"`
	// Problem says why the task cannot run with these arguments, if it cannot. It then has no
	// Argv and no files, and needs no special care: [Runner.Run] makes it fail with this message.
	Problem string `cbor:",omitempty"`
}

// Result is how the last try of a task ended. Its output travels beside it, as two streams.
type Result struct {
	// Exit is the exit status. As in a shell, it is 128 plus Signal if that is not 0.
	Exit     int  `cbor:",omitempty"`
	Signal   int  `cbor:",omitempty"`
	TimedOut bool `cbor:",omitempty"`
	Start    time.Time
	Runtime  time.Duration
	// Host is for the caller to fill in. The job log shows an empty one as ":", this machine.
	Host string `cbor:",omitempty"`
}

// Failed reports whether the task counts as a failure.
func (r Result) Failed() bool { return r.Exit != 0 || r.TimedOut }
