package sweep

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/phx-grid/phx/internal/files"
)

const joblogHeader = "Seq\tHost\tStarttime\tJobRuntime\tSend\tReceive\tExitval\tSignal\tCommand\n"

// The columns of a job log that --resume reads, and their number.
const (
	seqColumn     = 0
	exitColumn    = 6
	signalColumn  = 7
	joblogColumns = 9
)

// joblogLine returns the line for a task that has printed so many bytes.
func joblogLine(t Task, r Result, outputBytes int64) []byte {
	exit := r.Exit
	switch {
	case r.TimedOut:
		exit = -1
	case r.Signal != 0:
		exit = 0
	}
	return fmt.Appendf(nil, "%d\t%s\t%.3f\t%10.3f\t0\t%d\t%d\t%d\t%s\n", t.Seq, cmp.Or(r.Host, ":"),
		float64(max(r.Start.UnixMilli(), 0))/1000, r.Runtime.Seconds(), outputBytes, exit, r.Signal, strings.ReplaceAll(t.Command, "\n", "\x00"))
}

// joblogPath returns the file of --joblog. A + before its name asks to add to it.
func (o Options) joblogPath() (path string, appends bool) {
	path, appends = strings.CutPrefix(o.Joblog, "+")
	return o.place(path), appends
}

// readJoblog returns the tasks that are to be skipped, and how many bytes of the log are to be kept.
func readJoblog(o Options) (finished Set, wholeBytes int64, err error) {
	path, appends := o.joblogPath()
	if info, err := os.Stat(path); !o.resumes() && !appends || err == nil && !info.Mode().IsRegular() {
		return nil, 0, nil
	}
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, 0, nil
	} else if err == nil {
		defer f.Close()
		finished, wholeBytes, err = parseJoblog(f, o.ResumeFailed)
	}
	if err != nil {
		return nil, 0, fmt.Errorf("cannot continue the job log %s: %w", path, files.WithoutPath(err))
	}
	if !o.resumes() {
		finished = nil
	}
	return finished, wholeBytes, nil
}

// parseJoblog ignores a last line without its newline, which a crash may leave.
func parseJoblog(log io.Reader, onlySucceeded bool) (finished Set, wholeBytes int64, _ error) {
	finished = Set{}
	r := bufio.NewReader(log)
	for number := 1; ; number++ {
		head, err := r.ReadSlice('\n')
		length := len(head)
		line := string(bytes.TrimPrefix(head, []byte("\ufeff")))
		for errors.Is(err, bufio.ErrBufferFull) { // the rest of a long command
			head, err = r.ReadSlice('\n')
			length += len(head)
		}
		torn := errors.Is(err, io.EOF)
		if err != nil && !torn {
			return nil, 0, err
		}
		line = strings.TrimRight(line, "\r\n")
		isHeader := strings.HasPrefix(joblogHeader, line) // or an empty line
		seq, failed, ok := parseJoblogLine(line)
		switch {
		case torn && (number > 1 || isHeader || ok):
			return finished, wholeBytes, nil
		case !ok && !isHeader:
			return nil, 0, fmt.Errorf("line %d is not that of a job log, which is UTF-8 and has %d columns between tabs: %.40q", number, joblogColumns, line)
		case ok && (!failed || !onlySucceeded):
			finished.add(seq)
		}
		wholeBytes += int64(length)
	}
}

func parseJoblogLine(line string) (seq int, failed, ok bool) {
	columns := strings.SplitN(line, "\t", joblogColumns)
	if len(columns) < joblogColumns {
		return 0, false, false
	}
	seq, errSeq := strconv.Atoi(columns[seqColumn])
	exit, errExit := strconv.Atoi(columns[exitColumn])
	signal, errSignal := strconv.Atoi(columns[signalColumn])
	return seq, exit != 0 || signal != 0, cmp.Or(errSeq, errExit, errSignal) == nil && seq > 0
}

// openJoblog opens the log to add lines to it, and returns the tasks that are to be skipped.
func openJoblog(o Options) (_ *os.File, finished Set, _ error) {
	finished, wholeBytes, err := readJoblog(o)
	if err != nil {
		return nil, nil, err
	}
	path, _ := o.joblogPath()
	if o.confined {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return nil, nil, files.WriteError(path, err)
		}
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, nil, files.WriteError(path, err)
	}
	info, err := f.Stat()
	if _, isDescriptor := files.DescriptorAt(path); err == nil && !isDescriptor && info.Mode().IsRegular() {
		err = os.Truncate(path, wholeBytes) // Windows cannot through a file that appends
	}
	if err == nil && wholeBytes == 0 {
		_, err = f.WriteString(joblogHeader)
	}
	if err != nil {
		f.Close()
		return nil, nil, files.WriteError(path, err)
	}
	return f, finished, nil
}
