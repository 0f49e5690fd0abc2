package sweep

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/phx-grid/phx/internal/host/sweep/internal/template"
)

// labels derives from a task what tells its output from that of others: its tag, and the
// names of its files under --results.
type labels struct {
	tagged           bool
	tagText, results template.Text
}

func newLabels(o Options) (l labels, err error) {
	l.tagged = o.Tag || o.TagString != ""
	if l.tagText, err = template.ParseText(strings.ReplaceAll(cmp.Or(o.TagString, wholeArgument), `\t`, "\t"), o.Replace); err != nil {
		return labels{}, fmt.Errorf("--tagstring: %w", err)
	}
	if l.results, err = template.ParseText(o.Results, o.Replace); err != nil {
		return labels{}, fmt.Errorf("--results: %w", err)
	}
	if kind := filepath.Ext(o.Results); slices.Contains([]string{".csv", ".tsv", ".json"}, kind) && !l.results.Varies() {
		return labels{}, fmt.Errorf("GNU parallel's --results as one %s file is not supported: name a folder", kind)
	}
	return l, nil
}

// tag returns what each line of t's output begins with.
func (l labels) tag(t Task) string {
	if !l.tagged {
		return ""
	}
	return l.tagText.Expand(template.Values{Seq: t.Seq, Args: t.Args}) + "\t"
}

// resultFiles returns the paths for t's standard output, standard error and sequence number.
func (l labels) resultFiles(t Task) (stdout, stderr, seq string) {
	path := l.results.Expand(template.Values{Seq: t.Seq, Args: t.Args})
	if !l.results.Varies() {
		for i, arg := range t.Args {
			path = filepath.Join(path, strconv.Itoa(i+1), folderName(arg))
		}
	} else if !strings.HasSuffix(path, "/") {
		return path, path + ".err", path + ".seq"
	}
	return filepath.Join(path, "stdout"), filepath.Join(path, "stderr"), filepath.Join(path, "seq")
}

const maxNameBytes = 255

// slashes has GNU parallel's escapes, but for Windows, where a backslash separates folders too.
var slashes = map[rune]*strings.Replacer{
	'/':  strings.NewReplacer(`\`, `\\`, `/`, `\_`),
	'\\': strings.NewReplacer(`%`, `%25`, `\`, `%5C`, `/`, `%2F`, `:`, `%3A`),
}[filepath.Separator]

// folderName returns a name for arg that stays in its folder, and that no other argument has.
func folderName(arg string) string {
	name := slashes.Replace(arg)
	if name == "." || name == ".." || len(name) > maxNameBytes {
		hash := fmt.Sprintf("-%.8x", sha256.Sum256([]byte(arg)))
		return strings.ToValidUTF8(name[:min(len(name), maxNameBytes-len(hash))], "") + hash
	}
	return name
}

// tagged returns a writer that puts tag before each line. As in GNU parallel, a carriage
// return begins a line too.
func tagged(w io.Writer, tag string) io.Writer {
	if tag == "" {
		return w
	}
	return &tagger{to: w, tag: tag}
}

type tagger struct {
	to      io.Writer
	tag     string
	midLine bool
}

func (t *tagger) Write(p []byte) (written int, _ error) {
	for written < len(p) {
		if !t.midLine {
			if _, err := io.WriteString(t.to, t.tag); err != nil {
				return written, err
			}
		}
		line := p[written:]
		end := bytes.IndexAny(line, "\n\r")
		if t.midLine = end < 0; !t.midLine {
			line = line[:end+1]
		}
		n, err := t.to.Write(line)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}
