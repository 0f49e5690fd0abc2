package sweep

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/files/datafile"
)

// Sweep is a plan whose sources are open.
type Sweep struct {
	plan    Plan
	maker   *maker
	lists   []*list
	factors []factor
	opened  []*os.File
}

// Open opens the plan's sources. A read from one of them fails once ctx has ended.
//
// Files are checked and copied before it returns, so that a task may change them. So are
// pipes, if they are needed more than once or must be counted. Copies go to temporary files.
func Open(ctx context.Context, p Plan, stdin io.Reader) (*Sweep, error) {
	m, err := newMaker(p)
	if err != nil {
		return nil, err
	}
	s := &Sweep{plan: p, maker: m}
	if err := s.openSources(ctx, stdin); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sweep) openSources(ctx context.Context, stdin io.Reader) error {
	o := s.plan.Options
	wraps := o.Link && len(s.plan.Sources) > 1
	for i, source := range s.plan.Sources {
		if i == 0 || !source.Linked && !wraps {
			s.factors = append(s.factors, factor{wraps: wraps})
		}
		scanner, isPipe, err := s.openSource(ctx, i, stdin)
		if err != nil {
			return err
		}
		l, f := &list{scanner: scanner}, &s.factors[len(s.factors)-1]
		s.lists, f.lists = append(s.lists, l), append(f.lists, l)
		if !isPipe || len(s.factors) > 1 || wraps || o.Halt.Percent {
			if err := l.store(); err != nil {
				return err
			}
		}
	}
	// GNU parallel would pass an empty argument, as in `rm -r {1}/{2}`.
	empty := slices.IndexFunc(s.lists, func(l *list) bool { return l.copy != nil && l.length == 0 })
	if empty >= 0 && slices.ContainsFunc(s.lists, func(l *list) bool { return l.copy == nil || l.length > 0 }) {
		return fmt.Errorf("%s has no arguments to combine with those of the other sources", s.lists[empty].name)
	}
	return nil
}

func (s *Sweep) openSource(ctx context.Context, i int, stdin io.Reader) (_ *scanner, isPipe bool, _ error) {
	source, o := s.plan.Sources[i], s.plan.Options
	name, r := "standard input", stdin
	switch source.File {
	case Stdin:
	case "":
		// As in GNU parallel, the delimiter ends an argument here too.
		o.Delimiter = cmp.Or(o.Delimiter, "\n")
		var text strings.Builder
		for _, arg := range source.Args {
			text.WriteString(arg + o.Delimiter)
		}
		return newScanner(fmt.Sprintf("source %d (:::)", i+1), strings.NewReader(text.String()), o), false, nil
	default:
		f, err := os.Open(source.File)
		if err != nil {
			return nil, false, fmt.Errorf("cannot read %s: %w", source.File, files.WithoutPath(err))
		}
		s.opened, name, r = append(s.opened, f), source.File, f
	}
	isPipe = true
	if f, ok := r.(*os.File); ok {
		info, err := f.Stat()
		isPipe = err != nil || info.Mode().Type()&^fs.ModeDir != 0 // reading a folder gives the error
	}
	return newScanner(name, datafile.Interruptible(ctx, r.Read), o), isPipe, nil
}

// Total returns the number of tasks, with those that --resume skips. It is not known
// if the first source is a pipe.
func (s *Sweep) Total() (n int, known bool) {
	n = 1
	for _, f := range s.factors {
		length, known := f.length()
		if !known || length > 0 && n > math.MaxInt/length {
			return 0, false
		}
		n *= length
	}
	return n, true
}

var errEnough = errors.New("the caller wants no more tasks")

// Tasks yields all tasks in order, with those that [Reporter.Finished] has. An error is the
// last thing that it yields. It waits for a pipe, and can be used once.
func (s *Sweep) Tasks() iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		seq := 0
		err := product(s.factors, make([]string, 0, len(s.lists)), func(row []string) error {
			if seq++; !yield(s.maker.task(seq, row), nil) {
				return errEnough
			}
			return nil
		})
		if err != nil && !errors.Is(err, errEnough) {
			yield(Task{}, err)
		}
	}
}

// DryRun prints the commands that would run, in place of [Sweep.Tasks]. It changes no file.
func (s *Sweep) DryRun(stdout io.Writer) error {
	labels, err := newLabels(s.plan.Options)
	if err != nil {
		return err
	}
	finished, _, err := readJoblog(s.plan.Options)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(stdout)
	_, allAtHand := s.Total()
	for t, err := range s.Tasks() {
		if err == nil && !finished.Has(t.Seq) {
			_, err = io.WriteString(tagged(w, labels.tag(t)), t.Command+"\n")
		}
		if err == nil && !allAtHand {
			err = w.Flush()
		}
		if err != nil {
			return cmp.Or(w.Flush(), err)
		}
	}
	return w.Flush()
}

// Close frees the sources and their copies. The tasks must no longer be read.
func (s *Sweep) Close() {
	for _, f := range s.opened {
		f.Close()
	}
	for _, l := range s.lists {
		if l.copy != nil {
			l.copy.Close()
		}
	}
}
