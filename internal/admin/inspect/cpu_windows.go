package inspect

import (
	"time"

	"golang.org/x/sys/windows"
)

func processCPU() (used time.Duration) {
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(windows.CurrentProcess(), &created, &exited, &kernel, &user) // a process may always ask about itself
	for _, t := range []windows.Filetime{kernel, user} {
		used += 100 * (time.Duration(t.HighDateTime)<<32 | time.Duration(t.LowDateTime))
	}
	return used
}
