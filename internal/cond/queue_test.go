package cond_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/phx-grid/phx/internal/cond"
)

func TestAQueueGivesBatchesInOrderUntilItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var q cond.Queue[string]
		q.Put("a1")
		q.Put("b1")
		q.Replace([]string{"a2", "c1"}, func(item, old string) bool { return item[0] == old[0] })

		var got [][]string
		ctx, cancel := context.WithCancel(t.Context())
		go q.Drain(ctx, func(batch []string) { got = append(got, batch) })
		synctest.Wait()
		q.Put("d1")
		synctest.Wait()
		cancel()
		q.Put("too late")
		synctest.Wait()

		if want := [][]string{{"b1", "a2", "c1"}, {"d1"}}; !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
