package sweep

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/phx-grid/phx/internal/files"
)

// Reporter prints, saves and logs the results of a sweep. It is safe for concurrent use.
type Reporter struct {
	options  Options
	labels   labels
	finished Set
	// outputs has standard output, standard error and the job log, in the order of writing:
	// a task is logged only when its output is out.
	outputs [3]io.Writer
	logFile *os.File // or nil

	mu         sync.Mutex
	tally      tally
	buffer     *bufio.Writer
	backlog    backlog
	turn, last int   // under -k, the task to print next, and the highest one reported
	err        error // the first; nothing is written after it
}

// NewReporter reads and opens the job log. total is that of [Sweep.Total]. Only a --halt at a
// percentage needs it, and then it is always known.
func NewReporter(o Options, total int, stdout, stderr io.Writer) (*Reporter, error) {
	labels, err := newLabels(o)
	if err != nil {
		return nil, err
	}
	r := &Reporter{
		options: o, labels: labels, outputs: [3]io.Writer{stdout, stderr, io.Discard},
		tally: tally{halt: o.Halt, total: total}, buffer: bufio.NewWriterSize(nil, 64<<10), turn: 1,
	}
	if o.Results != "" && !labels.results.Varies() {
		if err := os.MkdirAll(o.place(o.Results), 0o777); err != nil {
			return nil, files.WriteError(o.Results, err)
		}
	}
	switch o.Joblog {
	case "":
	case "-":
		r.outputs[2] = stdout
		_, err = io.WriteString(stdout, joblogHeader)
	default:
		r.logFile, r.finished, err = openJoblog(o)
		r.outputs[2] = r.logFile
	}
	if err == nil {
		err = r.advance()
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// Finished returns the tasks that --resume or --resume-failed skip. Neither run nor report
// them. The set does not change.
func (r *Reporter) Finished() Set { return r.finished }

// Report takes the result of t, and says how to go on. Call it once for each task that has
// ended, in any order, after its files have been returned.
//
// It reads the outputs to their end, and nil is an empty one. They should be at hand, as in
// a [tempfile.Spool], since a failed read leaves them half printed. After an error the action is [KillNow].
func (r *Reporter) Report(t Task, result Result, stdout, stderr io.Reader) (Action, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = r.report(t, result, stdout, stderr)
	}
	if r.err != nil {
		return KillNow, r.err
	}
	return r.tally.action, nil
}

func (r *Reporter) report(t Task, result Result, stdout, stderr io.Reader) (err error) {
	var outputBytes int64
	if r.options.Results != "" {
		if outputBytes, err = r.save(t, stdout, stderr); err != nil {
			return err
		}
		stdout, stderr = nil, nil
	}
	tag := r.labels.tag(t)
	output := func(from io.Reader) func(io.Writer) error {
		return func(to io.Writer) error {
			n, err := r.copyTagged(to, from, tag)
			outputBytes += n
			return err
		}
	}
	parts := [3]func(io.Writer) error{output(stdout), output(stderr), func(to io.Writer) (err error) {
		if r.options.Joblog != "" {
			_, err = to.Write(joblogLine(t, result, outputBytes))
		}
		return err
	}}
	if r.options.KeepOrder && t.Seq > r.turn {
		r.last = max(r.last, t.Seq)
		err = outputError(t, r.backlog.put(t.Seq, parts))
	} else if err = r.write(t.Seq, parts); err == nil && t.Seq == r.turn {
		r.turn++
		err = r.advance()
	}
	if result.TimedOut {
		fmt.Fprintf(r.outputs[1], "phx: task %d was killed after its --timeout of %v: %s\n", t.Seq, t.Timeout, t.Command)
	}
	if r.tally.add(result) {
		verb := "succeeded"
		if result.Failed() {
			verb = "failed"
		}
		fmt.Fprintf(r.outputs[1], "phx: --halt stops the sweep, as task %d has %s: %s\n", t.Seq, verb, t.Command)
	}
	return err
}

func (r *Reporter) copyTagged(to io.Writer, from io.Reader, tag string) (int64, error) {
	if from == nil {
		return 0, nil
	}
	r.buffer.Reset(to)
	n, err := copyPooled(tagged(r.buffer, tag), from)
	return n, cmp.Or(err, r.buffer.Flush())
}

func (r *Reporter) write(seq int, parts [3]func(io.Writer) error) error {
	for i, write := range parts {
		if err := write(r.outputs[i]); err != nil {
			what := [3]string{"the output", "the standard error", "the job log's line"}[i]
			return fmt.Errorf("cannot write %s of task %d: %w", what, seq, err)
		}
	}
	return nil
}

// advance writes the waiting reports whose turn has come.
func (r *Reporter) advance() error {
	for ; r.options.KeepOrder; r.turn++ {
		if r.finished.Has(r.turn) {
			continue
		}
		found, err := r.backlog.take(r.turn, func(held [3]io.Reader) error {
			var parts [3]func(io.Writer) error
			for i, from := range held {
				parts[i] = func(to io.Writer) error { _, err := copyPooled(to, from); return err }
			}
			return r.write(r.turn, parts)
		})
		if !found || err != nil {
			return err
		}
	}
	return nil
}

// save writes the files of --results, and returns the size of the two outputs.
func (r *Reporter) save(t Task, stdout, stderr io.Reader) (int64, error) {
	outPath, errPath, seqPath := r.labels.resultFiles(t)
	outPath, errPath, seqPath = r.options.place(outPath), r.options.place(errPath), r.options.place(seqPath)
	if err := os.MkdirAll(filepath.Dir(outPath), 0o777); err != nil {
		return 0, files.WriteError(outPath, err)
	}
	outBytes, errOut := saveFile(outPath, stdout)
	errBytes, errErr := saveFile(errPath, stderr)
	_, errSeq := saveFile(seqPath, strings.NewReader(strconv.Itoa(t.Seq)))
	return outBytes + errBytes, cmp.Or(errOut, errErr, errSeq)
}

func saveFile(path string, from io.Reader) (n int64, _ error) {
	f, err := os.Create(path)
	if err != nil {
		return 0, files.WriteError(path, err)
	}
	if from != nil {
		n, err = copyPooled(f, from)
	}
	return n, files.WriteError(path, cmp.Or(err, f.Close()))
}

// Close returns the sweep's exit status by GNU parallel's rules, or [ExitError] and an error.
// Call it after an interrupt too: it writes and logs the results that -k was holding back.
func (r *Reporter) Close() (exitStatus int, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil && !r.backlog.empty() && r.turn < r.last {
		r.turn++ // past a task that has no result
		r.err = r.advance()
	}
	r.backlog.close()
	if r.logFile != nil {
		r.err, r.logFile = cmp.Or(r.err, files.WriteError(r.logFile.Name(), r.logFile.Close())), nil
	}
	if r.err != nil {
		return ExitError, r.err
	}
	return r.tally.exitStatus(), nil
}
