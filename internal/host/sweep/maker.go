package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/phx-grid/phx/internal/host/sweep/internal/template"
)

// maker turns one argument from each source into a task.
type maker struct {
	options            Options
	command            *template.Command
	colsep             *regexp.Regexp // or nil
	transfer, returned fileFlag
}

func newMaker(p Plan) (*maker, error) {
	o := p.Options
	m := &maker{
		options:  o,
		transfer: fileFlag{name: "--transferfile", place: sentFile},
		returned: fileFlag{name: "--return", place: returnedFile},
	}
	parse := template.ParseCommand
	if o.Quote {
		parse = template.ParseVerbatim
	}
	var err error
	if m.command, err = parse(p.Command, o.Replace); err != nil {
		return nil, err
	}
	if o.Colsep != "" {
		if m.colsep, err = regexp.Compile(o.Colsep); err != nil {
			return nil, fmt.Errorf("--colsep: %w", err)
		}
		m.options.Trim = cmp.Or(o.Trim, "lr")
	}
	return m, errors.Join(m.transfer.parse(o.TransferFiles, o.Replace), m.returned.parse(o.ReturnFiles, o.Replace))
}

func (m *maker) task(seq int, row []string) Task {
	v := template.Values{Seq: seq, Args: m.columns(row)}
	t := Task{Seq: seq, Args: v.Args, Command: m.command.Show(v), Timeout: m.options.Timeout, Tries: m.options.Tries}
	argv, errCommand := m.command.Argv(v)
	transfer, errTransfer := m.transfer.expand(v)
	returned, errReturn := m.returned.expand(v)
	if err := cmp.Or(errCommand, errTransfer, errReturn); err != nil {
		t.Problem = err.Error()
	} else {
		t.Argv, t.Transfer, t.Return = argv, transfer, returned
	}
	return t
}

const whiteSpace = " \t\n\v\f\r"

func (m *maker) columns(row []string) (columns []string) {
	for _, arg := range row {
		if m.colsep != nil {
			columns = append(columns, m.colsep.Split(arg, -1)...)
		} else {
			columns = append(columns, arg)
		}
	}
	for i := range columns {
		if strings.Contains(m.options.Trim, "l") {
			columns[i] = strings.TrimLeft(columns[i], whiteSpace)
		}
		if strings.Contains(m.options.Trim, "r") {
			columns[i] = strings.TrimRight(columns[i], whiteSpace)
		}
	}
	return columns
}

// fileFlag is --transferfile or --return.
type fileFlag struct {
	name  string
	place func(flag, path string) (File, error)
	paths []template.Text
}

// parse refuses at once a path that would be wrong with any argument.
func (f *fileFlag) parse(paths []string, whole string) error {
	for _, path := range paths {
		text, err := template.ParseText(path, whole)
		if err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
		if _, err := f.place(f.name, path); err != nil {
			return err
		}
		f.paths = append(f.paths, text)
	}
	return nil
}

func (f *fileFlag) expand(v template.Values) (files []File, err error) {
	for _, path := range f.paths {
		file, err := f.place(f.name, path.Expand(v))
		if err != nil {
			return nil, err
		}
		if !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files, nil
}
