package node

import (
	"testing"
	"testing/synctest"
	"time"
)

type fakeLoad struct {
	held    func() int64
	driving bool
}

func (l fakeLoad) Held() int64   { return l.held() }
func (l fakeLoad) Driving() bool { return l.driving }

func (fakeLoad) Config() Config           { return Config{LeaveTimeout: 25 * time.Second} }
func (fakeLoad) Leaving() <-chan struct{} { return nil }

func TestALeaveStartsEarlierForMoreBytes(t *testing.T) {
	for _, c := range []struct {
		lifetime, from time.Duration // the node holds the bytes from then on
		bytes          int64
		driving        bool
		want           time.Duration
	}{
		{lifetime: time.Hour, want: time.Hour - 25*time.Second},
		{lifetime: 8 * time.Second, want: 6 * time.Second},
		{lifetime: time.Hour, bytes: 8 << 30, want: time.Hour - 281*time.Second},
		{lifetime: time.Hour, bytes: 8 << 30, driving: true, want: time.Hour - 537*time.Second},
		{lifetime: time.Hour, bytes: 8 << 30, from: 58 * time.Minute, want: 58 * time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			l := Lifetime{began, c.lifetime}
			load := fakeLoad{driving: c.driving, held: func() int64 {
				if time.Since(began) < c.from {
					return 0
				}
				return c.bytes
			}}
			held, due := l.Await(t.Context(), load)
			if early := c.want - time.Since(began); !due || held != c.bytes || early < 0 || early > lifetimeTick {
				t.Errorf("%+v: the leave starts after %v, with %d bytes", c, time.Since(began), held)
			}
		})
	}
}
