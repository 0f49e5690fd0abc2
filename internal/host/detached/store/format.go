package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/internal/host/detached/record"
)

// format is the version of the records that this release writes. Users keep them, so a change to
// the JSON of package record needs a new one, and a reader for the old. Only a new field that may be missing does not.
const format = 2

var errDamaged = errors.New("it is damaged")

// format2 is a record.json.
type format2 struct {
	Format int `json:"format"`
	record.Record
}

// format1 is a JOB.json in the cluster's folder. It has its log in it, and nothing to run the job again by.
type format1 struct {
	Job      string          `json:"job"`
	Member   string          `json:"member"`
	Revision uint64          `json:"revision"`
	Log      []record.Entry  `json:"log"`
	Outcome  *record.Outcome `json:"outcome"`
}

func encode(r record.Record) []byte {
	data, _ := json.Marshal(format2{format, r}) // its numbers are finite, and its result is JSON
	return data
}

// load reads a record of any format. For one of format 1, it returns the log too.
func load(path string) (record.Record, *record.Log, error) {
	if err := files.CheckOwn(path); err != nil { // another user may have put it there
		return record.Record{}, nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return record.Record{}, nil, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return record.Record{}, nil, err
	}
	r, log, err := decode(data, info.ModTime())
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return r, log, err
}

func decode(data []byte, written time.Time) (record.Record, *record.Log, error) {
	var head struct{ Format int }
	var current format2
	var old format1
	switch err := json.Unmarshal(data, &head); {
	case err == nil && head.Format > format:
		return record.Record{}, nil, fmt.Errorf("it has format %d: read it with a newer phx", head.Format)
	case head.Format == format && json.Unmarshal(data, &current) == nil && current.Job != "" && current.Revision > 0:
		return current.Record, nil, nil
	case head.Format == 1 && json.Unmarshal(data, &old) == nil && old.Job != "" && old.Revision > 0:
		outcome := cmp.Or(old.Outcome, &record.Outcome{Code: 1, Error: fmt.Sprintf(
			"%s, which drove job %s, has died, and the job has no outcome; if it had a --checkpoint-dir, run it again with --resume", old.Member, old.Job)})
		outcome.Ended = written
		return record.Record{Job: old.Job, Member: old.Member, Revision: old.Revision, Outcome: outcome}, record.LogOf(old.Log), nil
	}
	return record.Record{}, nil, errDamaged
}
