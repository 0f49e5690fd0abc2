package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/phx-grid/phx/vnode/cell"
)

func TestInterval(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "0": cell.Never, "0s": cell.Never, "Never": cell.Never, "": 0, "30": 0, "-1ns": 0,
	} {
		var got time.Duration
		if err := interval(&got).Set(text); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gave %v, %v, want %v", text, got, err, want)
		}
	}
}

func TestByteSize(t *testing.T) {
	for text, want := range map[string]int64{
		"8G": 8 << 30, "8g": 8 << 30, "8Gi": 8 << 30, "8 GiB": 8 << 30, "8GB": 8e9, "1.5M": 3 << 19, "4096": 4096,
		"": 0, "0": 0, "-1G": 0, "G": 0, "1,5G": 0, "8X": 0, "9999999T": 0,
	} {
		var got int64
		if err := byteSize(&got).Set(text); got != want || (err == nil) != (want > 0) {
			t.Errorf("%q gave %d, %v, want %d", text, got, err, want)
		}
	}
}

func TestLinkKinds(t *testing.T) {
	for text, want := range map[string]string{"shm,tcp,quic": "shm,tcp,quic", "QUIC, shm": "quic,shm", "tcp,tcp": "tcp"} {
		var got []string
		if err := linkKinds(&got).Set(text); err != nil || strings.Join(got, ",") != want {
			t.Errorf("%q gave %v, %v, want %s", text, got, err, want)
		}
	}
}

// A new flag for text must be a list, refuse a second value, or be named here.
func TestOnlySettingsAreOverridden(t *testing.T) {
	settings := strings.Fields("cluster colsep dir listen model name replace ssh stacks tagstring token-file zone")
	eachVerb(newRoot(), func(cmd *cobra.Command) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if f.Hidden || f.Value.Type() != "string" {
				return
			}
			if err := errors.Join(f.Value.Set("a"), f.Value.Set("a")); err != nil {
				t.Errorf("%s --%s refuses the same value again: %v", cmd.CommandPath(), f.Name, err)
			}
			if overridden := f.Value.Set("b") == nil; overridden != slices.Contains(settings, f.Name) {
				t.Errorf("%s --%s a --%[2]s b gives %s", cmd.CommandPath(), f.Name, f.Value)
			}
		})
	})
}
