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
	"github.com/phx-grid/phx/internal/node/guest"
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

// workerCount is the Workers of a [node.Config], where 0 stands for the default.
type workerCount int

func (w *workerCount) Type() string   { return "N" }
func (w *workerCount) String() string { return strconv.Itoa(max(0, int(*w))) }

func (w *workerCount) Set(s string) error {
	var c count
	err := c.Set(s)
	*w = workerCount(cmp.Or(c.n, node.NoWorkers))
	return err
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

// labels is the value of --label and --where.
type labels map[string]string

func (l *labels) Type() string { return "key=value" }

func (l *labels) String() string { return guest.Labels(*l).String() }

func (l *labels) Set(s string) error {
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
			*l = labels{}
		}
		(*l)[key] = value
	}
	return nil
}

// memberNames is the value of --on. It refuses an empty one, as from a variable
// that is not set, which would otherwise choose every member.
type memberNames []string

func (n *memberNames) Type() string   { return "names" }
func (n *memberNames) String() string { return strings.Join(*n, ",") }

func (n *memberNames) Set(s string) error {
	for name := range strings.SplitSeq(s, ",") {
		if name = strings.TrimSpace(name); name == "" {
			return errors.New("want names of members, such as node1,node2")
		}
		*n = append(*n, name)
	}
	return nil
}

// httpAddr is where the metrics or a dashboard listen.
type httpAddr string

func (a *httpAddr) Type() string   { return "host:port" }
func (a *httpAddr) String() string { return string(*a) }

func (a *httpAddr) Set(s string) error {
	_, port, err := net.SplitHostPort(s)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return errors.New("want host:port, such as 127.0.0.1:9470, or :9470 for every interface")
	}
	*a = httpAddr(s)
	return nil
}

// uiFlag is --ui of run, whose address is optional.
type uiFlag struct {
	httpAddr
	given bool
}

// defaultUIAddr is what the flag gets without a value.
const defaultUIAddr = "default"

func (f *uiFlag) Set(s string) error {
	if f.given = true; s == defaultUIAddr {
		return nil
	}
	return f.httpAddr.Set(s)
}
