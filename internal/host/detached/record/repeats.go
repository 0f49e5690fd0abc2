package record

import (
	"bytes"
	"hash/crc32"
)

// Repeats filters one output of a program that runs again from its beginning. A line that
// was printed before is left out, as often as it was printed. Counting bytes would not do: a
// line with a time in it is never the same twice, and the result could be cut off. So
// nothing is left out that the user has not had word for word.
type Repeats struct {
	// Of the earlier output before keptFrom, only the sum is known. The new one is held back
	// until it is that long, and is let out if it ends sooner or has another sum. After
	// another sum nothing is left out, as what is let out pushes the earlier lines out of the log.
	keptFrom        int64
	earlierSum, sum uint32
	held            tail

	// lines counts the earlier lines that have yet to come again, of which longest is the
	// longest. unfinished is the last, if it has no newline.
	lines      map[string]int
	longest    int
	unfinished []byte
	line       []byte // the new one, until it is whole
}

// Repeats returns a filter for what the log has of one output.
func (l *Log) Repeats(stderr bool) *Repeats {
	earlier := l.output(stderr)
	text := earlier.text()
	r := &Repeats{keptFrom: earlier.written - int64(len(text)), lines: map[string]int{}}
	if len(earlier.entries) > 0 {
		r.earlierSum = earlier.entries[0].Sum
	}
	for line := range bytes.Lines(text) {
		if r.longest = max(r.longest, len(line)); line[len(line)-1] == '\n' {
			r.lines[string(line)]++
		} else {
			r.unfinished = line
		}
	}
	return r
}

// Filter takes the text at an offset of the new output, and returns what is news.
func (r *Repeats) Filter(offset int64, text []byte) (news []byte) {
	if left := r.keptFrom - offset; left > 0 {
		early := text[:min(left, int64(len(text)))]
		r.held.add(Entry{Offset: r.held.written, Text: bytes.Clone(early)})
		if r.sum = crc32.Update(r.sum, crc32.IEEETable, early); int64(len(early)) < left {
			return nil
		}
		summed := r.earlierSum != 0 && r.held.written == r.keptFrom // a follower may have missed the beginning
		if text = text[left:]; summed && r.sum != r.earlierSum {
			text, r.lines = append(r.held.text(), text...), nil
		}
	}
	r.held = tail{}
	for part := range bytes.Lines(text) {
		r.line = append(r.line, part...)
		if part[len(part)-1] == '\n' || len(r.line) > r.longest || len(r.lines) == 0 && len(r.line) >= len(r.unfinished) {
			news = append(news, r.takeLine()...)
		}
	}
	return news
}

// Flush returns what is held back when the output ends.
func (r *Repeats) Flush() []byte {
	news := r.held.text()
	if r.held = (tail{}); len(r.line) > 0 {
		news = append(news, r.takeLine()...)
	}
	return news
}

func (r *Repeats) takeLine() (news []byte) {
	line, unfinished := r.line, r.unfinished
	r.line = nil
	if count := r.lines[string(line)]; count > 0 {
		if r.lines[string(line)]--; count == 1 {
			delete(r.lines, string(line))
		}
		return nil
	}
	r.unfinished = nil
	if rest, continues := bytes.CutPrefix(line, unfinished); continues {
		return rest
	}
	return append([]byte{'\n'}, line...)
}
