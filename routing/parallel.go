package routing

import "sync"

// mapParallel calls f with all the items at once.
func mapParallel[T, R any](items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var wg sync.WaitGroup
	for i, item := range items {
		wg.Go(func() { results[i] = f(item) })
	}
	wg.Wait()
	return results
}

func filterParallel[T any](items []T, keep func(T) bool) (kept []T) {
	for i, ok := range mapParallel(items, keep) {
		if ok {
			kept = append(kept, items[i])
		}
	}
	return kept
}
