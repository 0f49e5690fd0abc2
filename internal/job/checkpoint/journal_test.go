package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func appendTo(t *testing.T, j *Journal, record string) {
	t.Helper()
	if _, err := j.Append(int64(len(record)), func(add func(head, body []byte) error) error { return add([]byte(record), nil) }); err != nil {
		t.Fatal(err)
	}
}

func openJournal(t *testing.T, path string, resume bool) *Journal {
	t.Helper()
	j, err := OpenJournal(path, resume, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { j.Close(false) })
	return j
}

func recordsOf(j *Journal) (records []string, err error) {
	err = j.Read(func(head, _ []byte) error {
		records = append(records, string(head))
		return nil
	})
	return records, err
}

func TestAJournalKeepsItsRecordsInFewFiles(t *testing.T) {
	path := t.TempDir()
	j := openJournal(t, path, false)
	var want []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("%0100d", i))
		appendTo(t, j, want[i])
		if files := ResumeFiles(path); len(files) > 7 {
			t.Fatalf("%d appends have left %q", i+1, files)
		}
	}
	failure := errors.New("the disk is full")
	if _, err := j.Append(1<<20, func(add func(head, body []byte) error) error { return errors.Join(add([]byte("half"), nil), failure) }); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	j.Close(false)
	if _, err := OpenJournal(path, false, nil); err == nil {
		t.Error("a new job has taken the folder of an unfinished one")
	}
	if got, err := recordsOf(openJournal(t, path, true)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %d records, %v", len(got), err)
	}
}

func TestAJournalPassesOverWhatACrashLeftAndNamesAGap(t *testing.T) {
	path := t.TempDir()
	j := openJournal(t, path, false)
	appendTo(t, j, "a")
	first := filepath.Join(path, ResumeFiles(path)[0])
	if err := os.Link(first, first+".kept"); err != nil {
		t.Fatal(err)
	}
	appendTo(t, j, string(make([]byte, 1000))) // which takes the first in
	appendTo(t, j, "c")
	if err := errors.Join(j.Close(false), os.Rename(first+".kept", first)); err != nil {
		t.Fatal(err)
	}
	j = openJournal(t, path, true)
	if got, err := recordsOf(j); len(got) != 3 || err != nil {
		t.Errorf("got %d records, %v", len(got), err)
	}
	if err := errors.Join(j.Close(false), os.Remove(filepath.Join(path, ResumeFiles(path)[0]))); err != nil {
		t.Fatal(err)
	}
	if _, err := OpenJournal(path, true, nil); !errors.Is(err, ErrDamaged) {
		t.Errorf("without its first file: %v", err)
	}
}

func TestADamagedJournalOpensOnceItsAdviceIsFollowed(t *testing.T) {
	path := t.TempDir()
	j := openJournal(t, path, false)
	appendTo(t, j, string(make([]byte, 1000)))
	appendTo(t, j, "b")
	last := filepath.Join(path, ResumeFiles(path)[1])
	if err := os.Truncate(last, 20); err != nil {
		t.Fatal(err)
	}
	if _, err := recordsOf(j); !errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), last) || !strings.Contains(err.Error(), "remove that file") {
		t.Errorf("got %v", err)
	}
	if err := errors.Join(j.Close(false), os.Remove(last)); err != nil {
		t.Fatal(err)
	}
	j = openJournal(t, path, true)
	defer j.Close(false)
	if got, err := recordsOf(j); len(got) != 1 || err != nil {
		t.Errorf("got %d records, %v", len(got), err)
	}
}

func TestRemoveUntilSparesALaterJob(t *testing.T) {
	path := t.TempDir()
	j := openJournal(t, path, false)
	appendTo(t, j, "a")
	later := time.Now().Add(time.Hour)
	if RemoveUntil(path, later) == nil || !Exists(path) {
		t.Error("the files of a running job were removed")
	}
	j.Close(false)
	if err := RemoveUntil(path, time.Now().Add(-time.Hour)); err != nil || !Exists(path) {
		t.Errorf("newer files were removed: %v", err)
	}
	if err := RemoveUntil(path, later); err != nil || Exists(path) {
		t.Errorf("older files stay: %v", err)
	}
}
