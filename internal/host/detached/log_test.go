package detached

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
)

// read follows a job to its end, and returns all that it has printed.
func read(t *testing.T, through *Server, job string) (r record.Record, text string) {
	t.Helper()
	r, err := (&Client{Node: through.node}).Read(t.Context(), job, true, func(e record.Entry) error {
		text += string(e.Text)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return r, text
}

func TestALogThatTheLeaderHasLostComesFromAnotherHost(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		path := j.leader.store.Path(j.Job, *j.Log)
		j.writeFile(path, strings.Repeat(" ", int(j.Log.Size)-2)+"[]", time.Now())
		_, whenDamaged := read(t, j.follower, j.Job)
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		if _, whenMissing := read(t, j.follower, j.Job); whenDamaged != printed || whenMissing != printed {
			t.Errorf("got %q and %q, want %q", whenDamaged, whenMissing, printed)
		}
	})
}

func TestAResultOutlivesItsLog(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		for _, s := range []*Server{j.leader, j.follower} {
			if err := os.Remove(s.store.Path(j.Job, *j.Log)); err != nil {
				t.Fatal(err)
			}
		}
		if r, text := read(t, j.follower, j.Job); r.Outcome == nil || !strings.Contains(text, "is lost") {
			t.Errorf("got the outcome %v, and the text %q", r.Outcome, text)
		}
		j.awaitCopyOn(j.start("c", j.leader.node.Membership().Self().Addrs...))
		if err := j.collect(nil); err != nil {
			t.Error(err)
		}
		j.expect(j.Spec.Output.Path, result)
	})
}
