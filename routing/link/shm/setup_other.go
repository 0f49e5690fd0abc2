//go:build !linux

package shm

import (
	"context"
	"errors"
)

// Offer cannot be made on this system.
type Offer struct{ Ticket Ticket }

// NewOffer fails on this system.
func NewOffer() (*Offer, error) { return nil, errors.ErrUnsupported }

func (*Offer) Accept() (*Pipe, error) { return nil, errors.ErrUnsupported }
func (*Offer) Close()                 {}

// Redeem fails on this system.
func Redeem(Ticket) (*Pipe, error) { return nil, errors.ErrUnsupported }

// Redeemable is false on this system.
func Redeemable(Ticket) bool { return false }

func (*Pipe) Accepted(context.Context) bool { return false }
