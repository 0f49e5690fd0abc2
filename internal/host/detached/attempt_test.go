package detached

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/detached/record"
	"github.com/phx-grid/phx/internal/host/distribution"
)

func TestAJobThatNoHostCanDriveFailsAfterSomeMinutes(t *testing.T) {
	withEndedJob(t, func(t *testing.T, j *endedJob) {
		lost := record.File{Name: "A.mtx", Blob: distribution.Blob{Size: 1}}
		r := record.Record{Job: "lu-unfit", Term: record.Term{Epoch: 1}, Revision: 2, Spec: record.Spec{Inputs: []record.File{lost}}}
		alone, began := j.start("alone"), time.Now()
		if err := alone.adopt(r); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		r, err := (&Client{Node: alone.node}).Read(ctx, r.Job, true, func(record.Entry) error { return nil })
		if err != nil {
			t.Fatal(err)
		}
		if o := r.Outcome; o.Code != 1 || o.Canceled || !strings.Contains(o.Error, "no host can drive the job: on alone") || time.Since(began) < 5*time.Minute {
			t.Errorf("after %v, the outcome is %+v", time.Since(began), o)
		}
	})
}
