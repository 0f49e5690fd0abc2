package store

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/distribution"
	"github.com/phx-grid/phx/routing/peer"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t *testing.T, cache string, host byte) *Store {
	s := New(cache, "token", peer.ID{host}, 0)
	t.Cleanup(s.Close)
	return s
}

// adopt takes all that is on the disk, as a host would that is alone in its cluster.
func adopt(s *Store) (taken []record.Record, err error) {
	failures := s.Adopt(func(peer.ID) bool { return false }, func(r record.Record) error {
		taken = append(taken, r)
		return s.Save(r)
	})
	return taken, errors.Join(failures...)
}

// saveJob stores a running job that has one input.
func saveJob(t *testing.T, s *Store, job, input string) record.Record {
	batch := s.Batch(job)
	defer batch.Close()
	blob := must(batch.Add(t.Context(), strings.NewReader(input)))
	r := record.Record{Job: job, Revision: 1, Spec: record.Spec{Inputs: []record.File{{Name: "in", Blob: blob}}}}
	if err := s.Save(r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestARecordOfFormat1IsConverted(t *testing.T) {
	cache := t.TempDir()
	if err := os.CopyFS(cache, os.DirFS("testdata/format1")); err != nil {
		t.Fatal(err)
	}
	for host := range byte(2) { // the second finds what the first has converted
		s := open(t, cache, host+1)
		taken := must(adopt(s))
		if len(taken) != 1 {
			t.Fatalf("host %d found %+v", host, taken)
		}
		r, o := taken[0], taken[0].Outcome
		if r.Job != "lu-3qvdpk" || r.Member != "a" || o.Code != 1 || o.Error != "why" || o.Text != "42\n" || string(o.JSON) != `{"n":42}` {
			t.Errorf("host %d has %+v with %+v", host, r, o)
		}
		log := must(record.DecodeLog(must(os.ReadFile(s.Path(r.Job, *r.Log))))).Since(0)
		if want := []record.Entry{{Revision: 2, Stderr: true, Offset: 7, Text: []byte("news\n")}}; !reflect.DeepEqual(log, want) {
			t.Errorf("host %d has the log %+v", host, log)
		}
		s.Close()
	}
}

func TestAnUnfinishedRecordOfFormat1SaysWhatBecameOfItsJob(t *testing.T) {
	r, _, err := decode([]byte(`{"format":1,"job":"lu-x","member":"a","revision":1}`), time.Now())
	if err != nil || r.Outcome.Code != 1 || !strings.Contains(r.Outcome.Error, "a, which drove job lu-x, has died") {
		t.Errorf("got %+v, %v", r.Outcome, err)
	}
}

func TestARecordOfFormat2Opens(t *testing.T) {
	blob := func(b byte) *distribution.Blob { return &distribution.Blob{Sum: [32]byte{b}, Size: int64(b)} }
	files := func(name string, b byte) []record.File { return []record.File{{Name: name, Blob: *blob(b)}} }
	want := record.Record{
		Job: "lu-3qvdpk", Term: record.Term{Epoch: 2, Leader: peer.ID{1}}, Revision: 9, Member: "a", MemberID: peer.ID{2},
		Progress: 0.5, Attempts: 1, Paused: true, Checkpoints: files("lu-1.ckpt", 1), Log: blob(2), Delivery: record.AtHome,
		Spec: record.Spec{
			App: "lu", User: "u", Priority: -1, Args: []string{"run", "lu"}, Home: &peer.ID{3}, Builds: files("linux/amd64", 3), Inputs: files("A.mtx", 4),
			Output: &record.Output{Path: "/x.mtx.gz", Gzip: true, Input: blob(5)}, CheckpointDir: "/ck",
		},
		Outcome: &record.Outcome{
			Code: 1, Error: "why", Canceled: true, FailedCheck: true, Text: "42\n", JSON: json.RawMessage(`{"n":42}`), Ended: time.Unix(1e9, 0).UTC(),
			Output: blob(6), Checkpoints: files("lu-2.ckpt", 7), HomeError: "full",
		},
	}
	if got, _, err := decode(must(os.ReadFile("testdata/format2/record.json")), time.Now()); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestARecordThatCannotBeReadIsNamedAndStays(t *testing.T) {
	for text, cause := range map[string]string{`{"format":3}`: "newer phx", `{"format":2,"job":"j","revi`: "damaged", "": "damaged"} {
		cache := t.TempDir()
		old := open(t, cache, 1)
		saveJob(t, old, "j", "input")
		path := filepath.Join(old.jobDir("j"), recordName)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		old.Close()
		if _, err := adopt(open(t, cache, 2)); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
			t.Errorf("%q: %v", text, err)
		}
		if got := string(must(os.ReadFile(path))); got != text {
			t.Errorf("%q has become %q", text, got)
		}
	}
}

func TestOneHostAdoptsAJobOnceItsOwnerHasStopped(t *testing.T) {
	cache := t.TempDir()
	owner, heir := open(t, cache, 1), open(t, cache, 2)
	want := saveJob(t, owner, "my/job", "input")
	if taken := must(adopt(heir)); len(taken) > 0 {
		t.Fatalf("%+v was taken from a host that lives", taken)
	}
	owner.Close()
	if taken := must(adopt(heir)); !reflect.DeepEqual(taken, []record.Record{want}) {
		t.Fatalf("took %+v", taken)
	}
	if got := must(os.ReadFile(heir.Path(want.Job, want.Spec.Inputs[0].Blob))); string(got) != "input" {
		t.Errorf("the input is %q", got)
	}
	if taken := must(adopt(open(t, cache, 3))); len(taken) > 0 {
		t.Errorf("%+v was taken twice", taken)
	}
	if _, err := os.Stat(owner.dir); err == nil {
		t.Error("the old folder is still there")
	}
}

func TestTheBudgetCountsWhatIsStoredAndWhatArrives(t *testing.T) {
	s := New(t.TempDir(), "token", peer.ID{1}, 100)
	defer s.Close()
	saveJob(t, s, "j", strings.Repeat("x", 60))
	release := must(s.Reserve(30))
	if _, err := s.Reserve(11); !errors.Is(err, ErrBudget) {
		t.Errorf("101 of 100 bytes: %v", err)
	}
	release()
	must(s.Reserve(40))()
	s.Keep("j", nil)
	must(s.Reserve(100))()
}

func TestKeepSparesTheFilesOfAnOpenBatch(t *testing.T) {
	s := open(t, t.TempDir(), 1)
	r := saveJob(t, s, "j", "input")
	batch := s.Batch("j")
	fresh := must(batch.Add(t.Context(), strings.NewReader("checkpoint")))
	if s.Keep("j", []record.Record{r}); !s.Has("j", fresh) {
		t.Error("a file was removed before a record could name it")
	}
	batch.Close()
	if s.Keep("j", []record.Record{r}); s.Has("j", fresh) || !s.Has("j", r.Spec.Inputs[0].Blob) {
		t.Error("the store should have the input, and nothing else")
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(must(os.ReadFile("testdata/format1/phx/jobs/038303fb/lu-3qvdpk.json")))
	f.Add(must(os.ReadFile("testdata/format2/record.json")))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, _, err := decode(data, time.Unix(1e9, 0))
		if err != nil {
			return
		}
		r.Needed()
		if again, _, err := decode(encode(r), time.Time{}); err != nil || again.Job != r.Job || again.Version() != r.Version() {
			t.Errorf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
