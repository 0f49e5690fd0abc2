package sweep_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/phx-grid/phx/internal/host/sweep"
)

func TestFlags(t *testing.T) {
	for line, want := range map[string]sweep.Options{
		"-k0j4":                        {KeepOrder: true, Delimiter: "\x00", Jobs: sweep.Jobs{Count: 4}},
		"--keeporder --jl log -P 50%":  {KeepOrder: true, Joblog: "log", Jobs: sweep.Jobs{Percent: 50}},
		"-j -1 --cpus 4 --mem 1.5G":    {Jobs: sweep.Jobs{Percent: 100, Count: -1}, CPUs: 4, MemBytes: 3 << 29},
		"--timeout .5":                 {Timeout: time.Second / 2},
		"--timeout 1d2h3m4":            {Timeout: 26*time.Hour + 3*time.Minute + 4*time.Second},
		"--timeout 20ms":               {Timeout: 20 * time.Millisecond},
		`-d \0\x41\t,`:                 {Delimiter: "\x00A\t,"},
		"--halt 10%":                   {Halt: sweep.Halt{Action: sweep.StartNoMore, On: "fail", Limit: 10, Percent: true}},
		"--halt now,done=3 --bf a,b":   {Halt: sweep.Halt{Action: sweep.KillNow, On: "done", Limit: 3}, BaseFiles: []string{"a,b"}},
		"--trc {.}.out --will-cite --": {TransferFiles: []string{"{0}"}, ReturnFiles: []string{"{.}.out"}},
	} {
		plan, err := parse(strings.Fields(line + " echo --tag")...)
		if err != nil || !reflect.DeepEqual(plan.Options, want) {
			t.Errorf("%s gave %+v, %v", line, plan.Options, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-kn2 echo":                  "GNU parallel's -n is not supported",
		"--pipe wc":                  "GNU parallel's --pipe is not supported",
		"--nonsense echo":            "unknown flag",
		"--timeout 200% echo":        "want a time",
		"--timeout 999999d echo":     "want a time",
		"--timeout 0 echo":           "want a time",
		"--halt now echo":            "now,fail=1",
		"--halt now,fail=0 echo":     "now,fail=1",
		"-j file echo":               "want a number of tasks",
		"--mem 1,5G echo":            "want a size",
		"--colsep ( echo":            "--colsep",
		"--resume echo":              "--joblog",
		"--results all.csv echo":     "name a folder",
		"--return ../{} echo":        "not below this folder",
		"--return /tmp/./{} echo":    "not below this folder",
		"--basefile /etc/hosts echo": "put /./ before",
		"echo ::::":                  "needs the name of a file",
		"echo :::+ a":                "no source before it",
		"echo :::: - -":              "only one of the sources",
	} {
		t.Run(line, func(t *testing.T) {
			_, err := parse(strings.Fields(line)...)
			wantError(t, err, want)
		})
	}
}

func FuzzCommandLine(f *testing.F) {
	f.Add("-k --halt now,fail=1% --timeout 1d -d \\t -j +1 --mem 1G -C , --return {.} echo {2} ::: a,b :::+ c")
	f.Fuzz(func(t *testing.T, line string) {
		plan, err := parse(strings.Split(line, " ")...)
		if o := plan.Options; err == nil && (o.Timeout < 0 || o.MemBytes < 0 || o.Jobs.Slots(2) < 1 || len(plan.Sources) == 0) {
			t.Errorf("%q gave %+v", line, plan)
		}
	})
}
