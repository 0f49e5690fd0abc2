package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/phx-grid/phx/internal/extend"
)

type heldFunc func() int64

func (f heldFunc) Held() int64 { return f() }

type busyDriver struct{}

func (busyDriver) Waiting() []string { return []string{"a job"} }

func TestALeaveStartsEarlierForMoreBytes(t *testing.T) {
	for _, c := range []struct {
		lifetime, from time.Duration // the node holds the bytes from then on
		bytes          int64
		drivers        []extend.Waiter
		want           time.Duration
	}{
		{lifetime: time.Hour, want: time.Hour - 25*time.Second},
		{lifetime: 8 * time.Second, want: 6 * time.Second},
		{lifetime: time.Hour, bytes: 8 << 30, want: time.Hour - 281*time.Second},
		{lifetime: time.Hour, bytes: 8 << 30, drivers: []extend.Waiter{busyDriver{}}, want: time.Hour - 537*time.Second},
		{lifetime: time.Hour, bytes: 8 << 30, from: 58 * time.Minute, want: 58 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			l := newLifetime(nodeFlags{began: began, lifetime: timeout(c.lifetime), leaveTimeout: timeout(25 * time.Second)})
			half := heldFunc(func() int64 {
				if time.Since(began) < c.from {
					return 0
				}
				return c.bytes / 2
			})
			l.holders, l.drivers = []holder{half, half}, c.drivers
			held, due := l.await(nil, nil)
			if early := c.want - time.Since(began); !due || held != c.bytes || early < 0 || early > lifetimeTick {
				t.Errorf("%+v: the leave starts after %v, with %d bytes", c, time.Since(began), held)
			}
		})
	}
}
