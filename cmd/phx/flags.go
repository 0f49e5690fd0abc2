package main

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/vnode/cell"
)

// The types here are values of flags. They check as they parse, so that a bad
// value is a usage error that names its flag.

// count is a whole number that is not negative, and knows whether it was given.
type count struct {
	n     int
	given bool
}

func (c *count) Type() string   { return "N" }
func (c *count) String() string { return strconv.Itoa(c.n) }

func (c *count) Set(s string) error {
	n, err := strconv.Atoi(s)
	if err != nil || n < 0 {
		return errors.New("want a whole number, 0 or more")
	}
	*c = count{n, true}
	return nil
}

// byteSize is an amount of memory. As in Slurm and Docker, 8G is 8 GiB.
type byteSize int64

func (b *byteSize) Type() string   { return "size" }
func (b *byteSize) String() string { return strconv.FormatInt(int64(*b), 10) }

func (b *byteSize) Set(s string) error {
	if s != "" && strings.ContainsAny(s[len(s)-1:], "kmgtKMGT") {
		s += "iB"
	}
	n, err := humanize.ParseBytes(s)
	// The parser drops commas, and would read 1,5G as 15G.
	if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(s, ",") {
		return errors.New("want a size such as 512M or 1.5G")
	}
	*b = byteSize(n)
	return nil
}

// timeout is a duration above zero.
type timeout time.Duration

func (t *timeout) Type() string   { return "duration" }
func (t *timeout) String() string { return time.Duration(*t).String() }

func (t *timeout) Set(s string) error {
	d, err := time.ParseDuration(s)
	if err != nil || d <= 0 {
		return errors.New("want a time such as 25s or 2m")
	}
	*t = timeout(d)
	return nil
}

// wait is a duration that may be zero.
type wait time.Duration

func (w *wait) Type() string   { return "duration" }
func (w *wait) String() string { return time.Duration(*w).String() }

func (w *wait) Set(s string) error {
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 {
		return errors.New("want a time such as 10s or 5m, or 0")
	}
	*w = wait(d)
	return nil
}

// interval is the time between checkpoints, as [cell.Options] has it.
type interval time.Duration

func (i *interval) Type() string { return "duration" }

func (i *interval) String() string {
	switch d := time.Duration(*i); d {
	case 0:
		return ""
	case cell.Never:
		return "never"
	default:
		return d.String()
	}
}

func (i *interval) Set(s string) error {
	switch d, err := time.ParseDuration(s); {
	case strings.EqualFold(s, "never"), err == nil && d == 0:
		*i = interval(cell.Never)
	case err == nil && d > 0:
		*i = interval(d)
	default:
		return errors.New("want a time such as 30s or 10m, or never")
	}
	return nil
}

// linkKinds are the kinds of link that a node may use.
type linkKinds []string

func (l *linkKinds) Type() string   { return "kinds" }
func (l *linkKinds) String() string { return strings.Join(*l, ",") }

func (l *linkKinds) Set(s string) error {
	for kind := range strings.SplitSeq(strings.ToLower(s), ",") {
		switch kind = strings.TrimSpace(kind); kind {
		case "shm", "tcp", "quic":
			if !slices.Contains(*l, kind) {
				*l = append(*l, kind)
			}
		default:
			return errors.New("want some of shm, tcp and quic")
		}
	}
	return nil
}

// fileNames are those of a flag that may be repeated. A comma is part of a name.
type fileNames []string

func (n *fileNames) Type() string   { return "files" }
func (n *fileNames) String() string { return strings.Join(*n, " ") }

func (n *fileNames) Set(s string) error {
	if s == "" || strings.HasPrefix(s, "--") { // as from a variable that is not set
		return errors.New("want the name of a file")
	}
	*n = append(*n, s)
	return nil
}

// single is the value of a flag that refuses a second, different value.
type single struct {
	pflag.Value
	given bool
}

func (v *single) Set(s string) error {
	if v.given && s != v.String() {
		return fmt.Errorf("it is already %q, and takes only one value", v.String())
	}
	v.given = true
	return v.Value.Set(s)
}

// refuseRepeats guards the flags of cmd and its verbs that say where data is: a file, a
// folder, or the member that has them. To drop one would leave an input unread or an
// output unwritten. Any other flag is a list, or a setting whose last value counts.
func refuseRepeats(cmd *cobra.Command) {
	guard := func(f *pflag.Flag) {
		what, _ := pflag.UnquoteUsage(f)
		isPlace := what == "file" || what == "folder" || f.Name == "on"
		isSetting := f.Name == "token-file" || f.Name == "dir" || f.Hidden
		if _, guarded := f.Value.(*single); !guarded && f.Value.Type() == "string" && isPlace && !isSetting {
			f.Value = &single{Value: f.Value}
		}
	}
	cmd.Flags().VisitAll(guard)
	cmd.PersistentFlags().VisitAll(guard)
	for _, verb := range cmd.Commands() {
		refuseRepeats(verb)
	}
}

type logLevel slog.Level

func (l *logLevel) Type() string   { return "level" }
func (l *logLevel) String() string { return strings.ToLower(slog.Level(*l).String()) }

func (l *logLevel) Set(s string) error {
	if (*slog.Level)(l).UnmarshalText([]byte(s)) != nil {
		return errors.New("want debug, info, warn or error")
	}
	return nil
}
