package distribution

import (
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"
)

func TestOneWriterAtATimeWhateverLocksThereAre(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed")
	}
	for name, c := range map[string]struct {
		adapt  func(l *writerLock, host string)
		atOnce bool // is a holder's death noticed?
	}{
		"one host":               {func(*writerLock, string) {}, true},
		"locks that hosts share": {func(l *writerLock, host string) { l.host = host }, false},
		"no locks":               {func(l *writerLock, _ string) { l.tryLock = func() (bool, error) { return false, syscall.ENOLCK } }, false},
		"locks that stay on a host": {func(l *writerLock, host string) {
			l.host, l.tryLock = host, func() (bool, error) { return true, nil }
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			target, now := filepath.Join(t.TempDir(), "file"), time.Now()
			first, second := newWriterLock(target), newWriterLock(target)
			c.adapt(first, "a\n")
			c.adapt(second, "b\n")
			try := func(when string, l *writerLock, want bool) {
				t.Helper()
				if got, err := l.try(now); got != want || err != nil {
					t.Fatalf("%s, try returned %v, %v", when, got, err)
				}
			}
			try("at first", first, true)
			for range 3 {
				try("while the holder lives", second, false)
				try("again", second, false)
				now = now.Add(lockTimeout)
				if err := os.Chtimes(first.file.Path(), now, now); err != nil {
					t.Fatal(err)
				}
			}
			first.remove()
			try("once it is free", second, true)

			part := tempPrefix(target) + "-0123456789abcdef.part"
			if err := os.WriteFile(part, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			second.file.Close() // as its death does
			try("after the holder's death", first, c.atOnce)
			if !c.atOnce {
				now = now.Add(lockTimeout)
				try("when the lock is cleared away", first, false)
				try("after that", first, true)
			}
			first.remove()
			if left, _ := filepath.Glob(tempPrefix(target) + "*"); len(left) != 1 || left[0] != part {
				t.Errorf("%q is left, want only the part to resume", left)
			}
		})
	}
}
