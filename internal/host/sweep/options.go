package sweep

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/internal/files"
)

// Options are the flags of a sweep. The zero value has the defaults.
type Options struct {
	// How arguments are read.
	ArgFiles  []string // -a
	Delimiter string   // -d and -0; empty for lines of text
	Colsep    string   // a regular expression
	Trim      string   // n, l, r, lr or rl; empty for lr with Colsep, and otherwise n
	SkipEmpty bool     // -r
	Link      bool

	// What a task is.
	Quote         bool
	Replace       string // -I, in place of {}
	Timeout       time.Duration
	Tries         int // --retries
	TransferFiles []string
	ReturnFiles   []string

	// What only the scheduler acts on.
	Jobs      Jobs
	CPUs      int   // for each task; 0 if not given
	MemBytes  int64 // for each task; 0 if not given
	BaseFiles []string
	DryRun    bool // call Sweep.DryRun, and run nothing

	// How results are reported.
	KeepOrder    bool
	Tag          bool
	TagString    string
	Joblog       string
	Resume       bool
	ResumeFailed bool
	Results      string
	Halt         Halt
	confined     bool
}

// Confine keeps the files of Joblog and Results below the working folder. A path that would
// leave it loses its root, and each .. at its start becomes __. Devices and descriptors stay.
func (o *Options) Confine() { o.confined = true }

// place returns where a file of Joblog or Results goes.
func (o Options) place(path string) string {
	if !o.confined {
		return path
	}
	_, isDescriptor := files.DescriptorAt(path)
	if info, err := os.Stat(path); isDescriptor || err == nil && info.Mode()&fs.ModeDevice != 0 {
		return path
	}
	parts := strings.Split(filepath.Clean(path[len(filepath.VolumeName(path)):]), string(filepath.Separator))
	for i := 0; i < len(parts) && parts[i] == ".."; i++ {
		parts[i] = "__"
	}
	return filepath.Join(parts...)
}

// Register adds the options to flags, and makes the flags end at the command's first word.
// Pass an error of parsing them to [ExplainFlag].
func (o *Options) Register(flags *pflag.FlagSet) {
	flags.SetInterspersed(false)

	flags.FuncP("arg-file", "a", "read arguments from this `file`, like ::::", appendName(&o.ArgFiles))
	flags.BoolFuncP("null", "0", "arguments end with a NUL, and not with a newline", func(string) error { o.Delimiter = "\x00"; return nil })
	flags.FuncP("delimiter", "d", "arguments end with this `text`, which may have escapes such as \\t", o.setDelimiter)
	flags.StringVarP(&o.Colsep, "colsep", "C", "", "split each argument at this `regexp` into {1}, {2} and so on")
	flags.Func("trim", "remove white space from these `ends` of an argument: l, r, lr or n (default: lr with --colsep, or else n)", o.setTrim)
	flags.BoolVarP(&o.SkipEmpty, "no-run-if-empty", "r", false, "skip arguments that are empty or white space")
	flags.BoolVar(&o.Link, "link", false, "take one argument from each source at a time, and not their product")

	flags.BoolVarP(&o.Quote, "quote", "q", false, "pass the command's words as they are, without a shell")
	flags.StringVarP(&o.Replace, "replace", "I", "", "use this `text` in place of {}")
	flags.Func("timeout", "kill a task after this `duration`, such as 5 (seconds) or 1h30m", o.setTimeout)
	flags.Func("retries", "run a failing task `N` times in all, or with 0 until it succeeds", o.setTries)
	flags.Func("basefile", "put this `file` or folder into every task's folder; repeat it", appendName(&o.BaseFiles))
	flags.Func("transferfile", "put this `file`, such as {}, into the task's folder; repeat it", appendName(&o.TransferFiles))
	flags.Func("return", "bring this `file`, such as {.}.out, back from the task's folder; repeat it", appendName(&o.ReturnFiles))

	flags.FuncP("jobs", "j", "run at most `N` tasks at once on each machine; also 50%, +1 or -1 of its cores", o.Jobs.set)
	flags.Func("cpus", "each task needs `N` cores (default 1)", setPositive(&o.CPUs))
	flags.Func("mem", "each task needs this `size` of memory, such as 2G", o.setMem)
	flags.BoolVar(&o.DryRun, "dry-run", false, "print the commands, and run nothing")

	flags.BoolVarP(&o.KeepOrder, "keep-order", "k", false, "print the outputs in the order of the arguments")
	flags.BoolVar(&o.Tag, "tag", false, "begin each line of output with the task's arguments")
	flags.StringVar(&o.TagString, "tagstring", "", "begin each line of output with this `text`, which may have {}")
	flags.StringVar(&o.Joblog, "joblog", "", "write a line for each finished task to this `file`")
	flags.BoolVar(&o.Resume, "resume", false, "skip the tasks that are in --joblog")
	flags.BoolVar(&o.ResumeFailed, "resume-failed", false, "skip the tasks that have succeeded in --joblog")
	flags.StringVar(&o.Results, "results", "", "save each task's output below this `folder`, and do not print it")
	flags.Func("halt", "stop early `when` tasks fail or succeed: now,fail=1 or soon,success=10% and the like", o.Halt.set)

	o.registerHidden(flags)
}

// registerHidden adds GNU parallel's other spellings, and its flags for what happens here anyway.
func (o *Options) registerHidden(flags *pflag.FlagSet) {
	hidden := pflag.NewFlagSet("", pflag.ContinueOnError)
	for alias, name := range map[string]string{
		"bf": "basefile", "col-sep": "colsep", "dryrun": "dry-run", "halt-on-error": "halt", "jl": "joblog",
		"keeporder": "keep-order", "res": "results", "tag-string": "tagstring", "tf": "transferfile", "xapply": "link",
	} {
		f := flags.Lookup(name)
		hidden.VarPF(f.Value, alias, "", f.Usage).NoOptDefVal = f.NoOptDefVal
	}
	hidden.FuncP("max-procs", "P", "as --jobs", o.Jobs.set)
	transfer := func(string) error { return appendName(&o.TransferFiles)(wholeArgument) }
	hidden.BoolFunc("transfer", "as --transferfile {}", transfer)
	hidden.Func("trc", "as --transfer --return", func(name string) error {
		return errors.Join(transfer(""), appendName(&o.ReturnFiles)(name))
	})
	for _, name := range []string{"cleanup", "group", "no-notice", "will-cite"} {
		hidden.Bool(name, false, "has no effect")
	}
	hidden.VisitAll(func(f *pflag.Flag) {
		f.Hidden = true
		flags.AddFlag(f)
	})
}

// wholeArgument is {} in a spelling that -I does not change.
const wholeArgument = "{0}"

func appendName(names *[]string) func(string) error {
	return func(name string) error {
		if name == "" || strings.HasPrefix(name, "--") { // as from a variable that is not set
			return errors.New("want the name of a file")
		}
		*names = append(*names, name)
		return nil
	}
}

func setPositive(n *int) func(string) error {
	return func(s string) (err error) {
		if *n, err = strconv.Atoi(s); err != nil || *n < 1 {
			return errors.New("want a whole number, 1 or more")
		}
		return nil
	}
}

func (o *Options) setTries(s string) error {
	if s == "0" {
		o.Tries = math.MaxInt32
		return nil
	}
	return setPositive(&o.Tries)(s)
}

func (o *Options) setTrim(s string) error {
	if o.Trim = s; !slices.Contains([]string{"n", "l", "r", "lr", "rl"}, s) {
		return errors.New("want l, r, lr or n")
	}
	return nil
}

var escape = regexp.MustCompile(`\\([0-7]{1,3}|x[[:xdigit:]]{2}|[abfnrtv\\])`)

func (o *Options) setDelimiter(s string) error {
	if s == "" {
		return errors.New(`want a text such as , or \t`)
	}
	o.Delimiter = escape.ReplaceAllStringFunc(s, func(e string) string {
		if octal, err := strconv.ParseUint(e[1:], 8, 8); err == nil { // Go would want three digits
			return string([]byte{byte(octal)})
		}
		if text, err := strconv.Unquote(`"` + e + `"`); err == nil {
			return text
		}
		return e
	})
	return nil
}

var daysAndRest = regexp.MustCompile(`^(?:([0-9.]+)d)?(.*)$`)

// setTimeout takes Go's durations, with days before them, and with seconds as the default unit.
func (o *Options) setTimeout(s string) error {
	bad := errors.New("want a time above 0, such as 5 (seconds), 90s, 1h30m or 2d")
	parts := daysAndRest.FindStringSubmatch(strings.ToLower(s))
	if parts == nil || strings.ContainsAny(s, "+-") {
		return bad
	}
	rest := "0" + parts[2]
	if !strings.ContainsAny(rest[len(rest)-1:], "smh") {
		rest += "s"
	}
	days, errDays := time.ParseDuration("0" + parts[1] + "h")
	d, err := time.ParseDuration(rest)
	if errDays != nil || err != nil || days > (math.MaxInt64-d)/24 || days+d == 0 {
		return bad
	}
	o.Timeout = 24*days + d
	return nil
}

// setMem reads 8G as 8 GiB, as Slurm does.
func (o *Options) setMem(s string) error {
	if strings.TrimRight(s, "kmgtKMGT") != s {
		s += "iB"
	}
	n, err := humanize.ParseBytes(s)
	if o.MemBytes = int64(n); err != nil || o.MemBytes <= 0 || strings.Contains(s, ",") { // 1,5G would be 15G
		return errors.New("want a size such as 512M or 1.5G")
	}
	return nil
}
