package discovery

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// attemptMark is in no job's ID.
const attemptMark = "@"

// ScopeOf returns the [Traits.Scope] of a program's processes. attempt, which may be
// empty, keeps them apart from those that other drivers have started for the same job.
func ScopeOf(job, attempt string) string {
	if attempt == "" {
		return job
	}
	return fmt.Sprintf("%s%s%.6x", job, attemptMark, sha256.Sum256([]byte(attempt))) // a scope is short
}

// Job returns the ID of the job that a [Child] was started for, or else nothing.
func (t Traits) Job() string {
	job, _, _ := strings.Cut(t.Scope, attemptMark)
	return job
}
