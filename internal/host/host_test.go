package host

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestALeaveAdmitsNothingAndKillsHalfway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := NewSupervisor(false)
		quick, errQuick := s.Admit("twin")
		stubborn, errStubborn := s.Admit("twin")
		if err := errors.Join(errQuick, errStubborn); err != nil {
			t.Fatal(err)
		}
		context.AfterFunc(s.Leaving, quick)
		context.AfterFunc(s.Life, stubborn)

		s.BeginLeave()
		synctest.Wait()
		if _, err := s.Admit("late"); !errors.Is(err, ErrLeaving) || !slices.Equal(s.Running(), []string{"twin"}) {
			t.Errorf("got %v, with %q running", err, s.Running())
		}
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		defer s.KillHalfway(ctx)()
		if err := s.Wait(ctx); err != nil || time.Since(began) != 30*time.Second {
			t.Errorf("got %v after %v of simulated time", err, time.Since(began))
		}
	})
}

func TestNoExecAdmitsNothing(t *testing.T) {
	if _, err := NewSupervisor(true).Admit("any"); !errors.Is(err, ErrNoExec) {
		t.Errorf("got %v", err)
	}
}

func TestAChildKeepsToItsParentsInterfaces(t *testing.T) {
	for bound, want := range map[string][2]string{
		"0.0.0.0:7470":  {"127.0.0.1:7470", ":0"},
		"[::]:7470":     {"127.0.0.1:7470", ":0"},
		"10.0.0.5:7470": {"10.0.0.5:7470", "10.0.0.5:0"},
		"[::1]:9":       {"[::1]:9", "[::1]:0"},
	} {
		if seed, listen := ChildAddrs(netip.MustParseAddrPort(bound)); [2]string{seed, listen} != want {
			t.Errorf("%s: got %s and %s, want %s", bound, seed, listen, want)
		}
	}
}
