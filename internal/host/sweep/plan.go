package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Plan is a whole command line. With the contents of its sources it determines the tasks.
type Plan struct {
	Options Options
	// Command is empty if the arguments are themselves the commands.
	Command []string
	Sources []Source
}

// Source is where one list of arguments comes from.
type Source struct {
	// File has the arguments, unless it is empty. It may be changed to the path of a copy.
	File string
	Args []string
	// Linked pairs the arguments with those of the source before, in place of a product.
	Linked bool
}

// Stdin is the File of the source that reads standard input.
const Stdin = "-"

// NewPlan reads the words that follow the flags. It opens no file, so its errors are mistakes of usage.
func NewPlan(o Options, words []string) (Plan, error) {
	p := Plan{Options: o}
	for _, file := range o.ArgFiles {
		p.Sources = append(p.Sources, Source{File: file})
	}
	p.Command, words = untilSeparator(words)
	for len(words) > 0 {
		separator, linked := strings.CutSuffix(words[0], "+")
		var list []string
		list, words = untilSeparator(words[1:])
		switch {
		case linked && len(p.Sources) == 0:
			return Plan{}, fmt.Errorf("%s+ has no source before it to pair with", separator)
		case separator == ":::":
			p.Sources = append(p.Sources, Source{Args: list, Linked: linked})
		case len(list) == 0, slices.Contains(list, ""):
			return Plan{}, errors.New(":::: needs the name of a file after it")
		default:
			for _, file := range list {
				p.Sources = append(p.Sources, Source{File: file, Linked: linked})
			}
		}
	}
	if len(p.Sources) == 0 {
		p.Sources = []Source{{File: Stdin}}
	}
	if err := p.check(); err != nil {
		return Plan{}, err
	}
	return p, nil
}

func untilSeparator(words []string) (before, rest []string) {
	for i, word := range words {
		if separator := strings.TrimSuffix(word, "+"); separator == ":::" || separator == "::::" {
			return words[:i:i], words[i:]
		}
	}
	return words, nil
}

func (p Plan) check() error {
	o := p.Options
	isStdin := func(s Source) bool { return s.File == Stdin }
	switch first := slices.IndexFunc(p.Sources, isStdin); {
	case slices.ContainsFunc(p.Sources[first+1:], isStdin):
		return errors.New("standard input can be only one of the sources")
	case o.resumes() && (o.Joblog == "" || o.Joblog == "-"):
		return errors.New("--resume and --resume-failed need the file of --joblog")
	}
	if _, err := p.BaseFiles(); err != nil {
		return err
	}
	if _, err := newLabels(o); err != nil {
		return err
	}
	_, err := newMaker(p)
	return err
}

func (o Options) resumes() bool { return o.Resume || o.ResumeFailed }

// BaseFiles returns the files and folders that every task finds in its folder.
// It does not fail for a plan of [NewPlan].
func (p Plan) BaseFiles() (files []File, err error) {
	for _, path := range p.Options.BaseFiles {
		f, err := sentFile("--basefile", path)
		if err != nil {
			return nil, err
		}
		files = append(files, f)
	}
	return files, nil
}
