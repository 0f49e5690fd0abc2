package sweep

import (
	"errors"
	"strconv"
	"strings"
)

// Jobs is the value of -j: how many tasks may run at once on a machine. That is Percent
// of its cores, plus Count. The zero value says that the flag was not given.
type Jobs struct {
	Percent int
	Count   int
}

// maxJobs is what -j 0, "as many as possible", comes to. A task takes a few file descriptors.
const maxJobs = 250

// Slots returns how many tasks may run at once on a machine with so many cores.
func (j Jobs) Slots(cores int) int {
	if j == (Jobs{}) {
		j.Percent = 100
	}
	return max(1, cores*j.Percent/100+j.Count)
}

func (j *Jobs) set(s string) error {
	digits, isPercent := strings.CutSuffix(s, "%")
	n, err := strconv.ParseInt(digits, 10, 24)
	switch isRelative := strings.ContainsAny(s, "+-"); {
	case err != nil, isPercent && (isRelative || n == 0):
		return errors.New("want a number of tasks such as 4, or 50%, +1 or -1 of the cores")
	case isPercent:
		*j = Jobs{Percent: int(n)}
	case isRelative:
		*j = Jobs{Percent: 100, Count: int(n)}
	case n == 0:
		*j = Jobs{Count: maxJobs}
	default:
		*j = Jobs{Count: int(n)}
	}
	return nil
}
