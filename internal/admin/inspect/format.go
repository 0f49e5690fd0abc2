package inspect

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// The IDs from ownAddresses on are processes' own, and the one before is a job's
// driver. Package vnode defines them, but it imports this package.
const (
	ownAddresses = 1 << 62
	driverID     = ownAddresses - 1
)

// Address puts an ID into words. A process's own is too long to read, so it goes by
// its distance from the first of them.
func Address(id uint64) string {
	switch {
	case id == driverID:
		return "the driver"
	case id >= ownAddresses:
		return fmt.Sprint("process ", id-ownAddresses)
	}
	return fmt.Sprint(id)
}

// addresses does the same for a set, if it has just one ID.
func addresses(set string) string {
	if id, err := strconv.ParseUint(strings.Trim(set, "{}"), 10, 64); err == nil {
		return Address(id)
	}
	return set
}

// String is as in "the handler of cell 7 (tag 2, from 6)".
func (t Task) String() string {
	if t.Number > 0 {
		return fmt.Sprint("task ", t.Number)
	}
	if t.Priority {
		return fmt.Sprintf("the Priority of cell %d", t.Cell)
	}
	if !t.Handler {
		return "the app's Plan, or the making, encoding or closing of a cell"
	}
	return fmt.Sprintf("the handler of cell %d (tag %d, from %s)", t.Cell, t.Tag, Address(t.From))
}

// String is as in "Recv (tag 2, from 6)".
func (c Call) String() string {
	var about []string
	if len(c.Tags) > 0 {
		about = append(about, "tag "+strings.ReplaceAll(strings.Trim(fmt.Sprint(c.Tags), "[]"), " ", " or "))
	}
	if c.From != "" {
		about = append(about, "from "+addresses(c.From))
	}
	if c.To != "" && (c.Op == "Send" || c.Op == "Recv") {
		about = append(about, "to "+addresses(c.To))
	} else if c.To != "" {
		about = append(about, "of "+c.To)
	}
	if len(about) == 0 {
		return c.Op
	}
	return c.Op + " (" + strings.Join(about, ", ") + ")"
}

// String is as in "3 messages with tag 2 (24 B, one from 6 to 7)".
func (m Mail) String() string {
	tag, one := fmt.Sprint("tag ", m.Tag), "one "
	if m.Tag == OtherTags {
		tag = "other tags"
	}
	if m.Count == 1 {
		one = ""
	}
	return fmt.Sprintf("%s with %s (%s, %sfrom %s to %s)",
		count(m.Count, "message"), tag, humanize.IBytes(uint64(m.Bytes)), one, Address(m.From), Address(m.To))
}

// Age puts seconds into words, as in "1m12s".
func Age(seconds float64) string {
	age := time.Duration(seconds * float64(time.Second))
	if age < time.Second {
		return age.Round(time.Millisecond).String()
	}
	return age.Round(time.Second).String()
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// list names the first few, as in "a, b and 7 more".
func list(names []string) string {
	const shown = 4
	if len(names) > shown+1 {
		names = append(names[:shown:shown], fmt.Sprint(len(names)-shown, " more"))
	}
	return english.WordSeries(names, "and")
}
