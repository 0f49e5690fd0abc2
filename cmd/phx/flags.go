package main

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/node"
	"github.com/phx-grid/phx/vnode/cell"
)

// flagValue is the value of a flag that has a type of phx's own. It checks as it parses,
// so that a bad value is a usage error that names its flag.
type flagValue struct {
	kind, initial string // as the help shows them
	set           func(string) error
}

func (v flagValue) Type() string       { return v.kind }
func (v flagValue) String() string     { return v.initial }
func (v flagValue) Set(s string) error { return v.set(s) }

// count is a whole number that is not negative.
func count(n *int) pflag.Value {
	return flagValue{"N", strconv.Itoa(*n), func(s string) (err error) {
		if *n, err = strconv.Atoi(s); err != nil || *n < 0 {
			return errors.New("want a whole number, 0 or more")
		}
		return nil
	}}
}

// workerCount is the Workers of a [node.Config], where 0 stands for the default.
func workerCount(n *int) pflag.Value {
	return flagValue{"N", "0", func(s string) error {
		err := count(n).Set(s)
		*n = cmp.Or(*n, node.NoWorkers)
		return err
	}}
}

// byteSize is an amount of memory. As in Slurm and Docker, 8G is 8 GiB.
func byteSize(size *int64) pflag.Value {
	return flagValue{"size", "0", func(s string) error {
		if s != "" && strings.ContainsAny(s[len(s)-1:], "kmgtKMGT") {
			s += "iB"
		}
		n, err := humanize.ParseBytes(s)
		// The parser drops commas, and would read 1,5G as 15G.
		if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(s, ",") {
			return errors.New("want a size such as 512M or 1.5G")
		}
		*size = int64(n)
		return nil
	}}
}

// timeout is a duration above zero, and wait one that may be zero.
func timeout(d *time.Duration) pflag.Value { return atLeast(time.Nanosecond, d, "25s or 2m") }
func wait(d *time.Duration) pflag.Value    { return atLeast(0, d, "10s or 5m, or 0") }

func atLeast(least time.Duration, d *time.Duration, examples string) pflag.Value {
	return flagValue{"duration", d.String(), func(s string) (err error) {
		if *d, err = time.ParseDuration(s); err != nil || *d < least {
			return errors.New("want a time such as " + examples)
		}
		return nil
	}}
}

// interval is the time between checkpoints, as [cell.Options] has it.
func interval(every *time.Duration) pflag.Value {
	return flagValue{"duration", "", func(s string) error {
		switch d, err := time.ParseDuration(s); {
		case strings.EqualFold(s, "never"), err == nil && d == 0:
			*every = cell.Never
		case err == nil && d > 0:
			*every = d
		default:
			return errors.New("want a time such as 30s or 10m, or never")
		}
		return nil
	}}
}

// linkKinds are the kinds of link that a node may use.
func linkKinds(kinds *[]string) pflag.Value {
	return flagValue{"kinds", "", func(s string) error {
		for kind := range strings.SplitSeq(strings.ToLower(s), ",") {
			if kind = strings.TrimSpace(kind); !slices.Contains(allLinks, kind) {
				return errors.New("want some of shm, tcp and quic")
			}
			if !slices.Contains(*kinds, kind) {
				*kinds = append(*kinds, kind)
			}
		}
		return nil
	}}
}

var allLinks = []string{"shm", "tcp", "quic"}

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

// labels is the value of --label and --where.
func labels(l *map[string]string) pflag.Value {
	return flagValue{"key=value", "", func(s string) error {
		for pair := range strings.SplitSeq(s, ",") {
			key, value, found := strings.Cut(pair, "=")
			key, value = strings.TrimSpace(key), strings.TrimSpace(value)
			if !found || key == "" || strings.Contains(value, "=") {
				return errors.New("want key=value, such as gpu=a100")
			}
			if earlier, repeated := (*l)[key]; repeated && earlier != value {
				return fmt.Errorf("%s is already %s, and a node has one value for each key", key, earlier)
			}
			if *l == nil {
				*l = map[string]string{}
			}
			(*l)[key] = value
		}
		return nil
	}}
}

// memberNames is the value of --on. It refuses an empty one, as from a variable
// that is not set, which would otherwise choose every member.
func memberNames(names *[]string) pflag.Value {
	return flagValue{"names", "", func(s string) error {
		for name := range strings.SplitSeq(s, ",") {
			if name = strings.TrimSpace(name); name == "" {
				return errors.New("want names of members, such as node1,node2")
			}
			*names = append(*names, name)
		}
		return nil
	}}
}

// defaultUIAddr is what --ui of run gets without a value.
const defaultUIAddr = "default"

// httpAddr is where the metrics or a dashboard listen. It also takes the words in special.
func httpAddr(addr *string, special ...string) pflag.Value {
	return flagValue{"host:port", "", func(s string) error {
		if !isHostPort(s) && !slices.Contains(special, s) {
			return errors.New("want host:port, such as 127.0.0.1:9470, or :9470 for every interface")
		}
		*addr = s
		return nil
	}}
}

func isHostPort(s string) bool {
	_, port, _ := net.SplitHostPort(s) // after an error there is no port
	_, err := strconv.ParseUint(port, 10, 16)
	return err == nil
}
