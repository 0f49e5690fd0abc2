package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// repeatWindow is the time within which two signals count as one. timeout(1) and
// other supervisors signal a process and then its whole group.
const repeatWindow = 100 * time.Millisecond

// stopper tells a verb to stop: in good order at the first signal, and at once at the second.
type stopper struct {
	// gently ends at the first signal or at request, and now at the second or at force.
	gently, now    context.Context
	request, force context.CancelFunc
}

// stopOnSignals returns a stopper that follows the process's signals until
// release is called.
func stopOnSignals(ctx context.Context) (s *stopper, release func()) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Ctrl-C also ends the reader of a pipe such as `2>&1 | tee`. Writing to
	// it must not kill a node in the middle of its leave. The signal is caught, as
	// the commands that a node starts would inherit its being ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	s = &stopper{}
	s.now, s.force = context.WithCancel(ctx)
	s.gently, s.request = context.WithCancel(s.now)
	done := make(chan struct{})
	go func() {
		defer close(done)
		var first time.Time
		for sig := range signals {
			switch {
			case s.gently.Err() == nil:
				first = time.Now()
				s.request()
			// A closing terminal hangs up more than once, and nobody is
			// there to be impatient.
			case sig != syscall.SIGHUP && time.Since(first) > repeatWindow:
				s.force()
			}
		}
	}()
	return s, func() {
		signal.Stop(signals)
		close(signals)
		<-done
		s.force()
	}
}
