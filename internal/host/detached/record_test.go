package detached

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func TestAChattyOutputIsBoundedAndSparesTheOther(t *testing.T) {
	j := &job{}
	stdout, stderr := j.writer(&j.stdout), j.writer(&j.stderr)
	fmt.Fprint(stdout, "first")
	const writes, size = 3000, 1000
	for range writes {
		fmt.Fprint(stderr, strings.Repeat("x", size))
	}
	fmt.Fprint(stdout, "last")

	if j.stderr.cost > logBytes {
		t.Errorf("%d bytes are held", j.stderr.cost)
	}
	for _, limit := range []int{partialLogBytes, logBytes} {
		log := j.record(0, limit).Log
		kept := limit / (size + entryCost)
		if len(log) != kept+2 || string(log[0].Text) != "first" || string(log[kept+1].Text) != "last" {
			t.Fatalf("with a limit of %d, got %d entries, want %d between first and last", limit, len(log), kept)
		}
		if want := int64(writes-kept) * size; log[1].Offset != want {
			t.Errorf("with a limit of %d, the gap is %d bytes, want %d", limit, log[1].Offset, want)
		}
	}
	if news := j.record(j.revision-1, logBytes).Log; len(news) != 1 || news[0].Offset != int64(len("first")) {
		t.Errorf("got %+v, want only the last write", news)
	}
}

func mustSave(t *testing.T, s *store, r Record) {
	t.Helper()
	if err := s.save(r); err != nil {
		t.Fatal(err)
	}
}

func TestALateCopyDoesNotReplaceTheOutcome(t *testing.T) {
	cache := t.TempDir()
	final := Record{
		Format: format, Job: "../odd: name", Member: "a", Revision: 3,
		Log: []Entry{{Revision: 2, Text: []byte("\xff")}}, Outcome: &Outcome{Text: "42\n", JSON: []byte(`{"n":42}`)},
	}
	mustSave(t, clusterStore(cache, "token"), final)
	sharer := clusterStore(cache, "token")
	mustSave(t, sharer, Record{Job: final.Job, Revision: 2})
	if got, err := sharer.load(final.Job); err != nil || !reflect.DeepEqual(got, &final) {
		t.Errorf("got %+v, %v, want %+v", got, err, final)
	}
	if got, err := clusterStore(cache, "another").load(final.Job); got != nil || err != nil {
		t.Errorf("another cluster got %+v, %v", got, err)
	}
}

// Released versions have written such files in such places, so that one never changes.
func TestARecordOfFormat1Opens(t *testing.T) {
	want := &Record{
		Format: 1, Job: "lu-3qvdpk", Member: "a", Revision: 3,
		Log:     []Entry{{Revision: 2, Stderr: true, Offset: 7, Text: []byte("news\n")}},
		Outcome: &Outcome{Code: 1, Error: "why", Text: "42\n", JSON: []byte(`{"n":42}`)},
	}
	if got, err := clusterStore("testdata/format1", "token").load(want.Job); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestUnreadableRecordsAreNamed(t *testing.T) {
	s := clusterStore(t.TempDir(), "token")
	mustSave(t, s, Record{Job: "j"})
	good, err := os.ReadFile(s.path("j"))
	if err != nil {
		t.Fatal(err)
	}
	for want, data := range map[string][]byte{
		"newer phx": bytes.Replace(good, []byte(`"format":1`), []byte(`"format":2`), 1),
		"damaged":   good[:len(good)/2],
	} {
		if err := os.WriteFile(s.path("j"), data, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := s.load("j"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), s.path("j")) {
			t.Errorf("got %v, want the path and %q", err, want)
		}
	}
}

func TestTheOldestRecordsMakeRoom(t *testing.T) {
	s := &store{dir: t.TempDir()}
	for i := range maxRecords {
		path, when := s.path(fmt.Sprint(i)), time.Unix(int64(1000+i), 0)
		if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, when, when)); err != nil {
			t.Fatal(err)
		}
	}
	mustSave(t, s, Record{Job: "new"})
	files, _ := os.ReadDir(s.dir)
	if _, err := os.Stat(s.path("0")); err == nil || len(files) != maxRecords {
		t.Errorf("%d files are left, and for the oldest: %v", len(files), err)
	}
}
