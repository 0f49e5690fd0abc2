//go:build !linux

package lifeline

import (
	"errors"

	"github.com/phx-grid/phx/routing/peer"
)

// New returns no lifeline.
func New(peer.ID) Line { return Line{} }

// Watch fails.
func Watch(peer.ID, Address) (Witness, error) { return Witness{}, errors.ErrUnsupported }

// AwaitDeath reports no death.
func (Witness) AwaitDeath() bool { return false }
