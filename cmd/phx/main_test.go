package main

import (
	"strings"
	"testing"
)

func TestWrongUsage(t *testing.T) {
	t.Setenv(seedEnv, "")
	for line, phrase := range map[string]string{
		"stats":                      "status",
		"start --seed 127.0.0.1:1":   "phx join",
		"joni --workers 2":           "`phx join`",
		"lu --n 5":                   "`phx run lu`",
		"help nosuch":                `"nosuch"`,
		"completion tcsh":            "bash",
		"join host:7470":             "--seed host:7470",
		"run lu -n 5":                "--n",
		"start -listen=:1":           "--listen",
		"start --listen 7470":        "only the port",
		"run lu --n 5 --seed=":       "--seed needs",
		"run lu --n 5 --out --json":  "--out needs a file",
		"token --token-file=":        "needs a file",
		"bench --no-exec":            "--no-exec",
		"start extra":                "extra",
		"start --workers -1":         "--workers",
		"start --memory lots":        "--memory",
		"start --links pigeon":       "--links",
		"start --leave-timeout 25":   "25s",
		"start --log-level loud":     "--log-level",
		"join":                       "--seed",
		"status":                     seedEnv,
		"join --cluster lab":         "--dht",
		"start --cluster lab":        "--dht",
		"run lu --n 5 --cluster lab": "--dht",
		"status --dht 127.0.0.1:1":   "--cluster",
		"join --dht 127.0.0.1:1 --cluster lab --seed 127.0.0.1:1": "not both",
		"join --seed-wait -1s":                    "--seed-wait",
		"rendezvous --seed 127.0.0.1:1":           "--dht",
		"leave":                                   "name of a member",
		"cancel a b":                              "ID of a job",
		"ping":                                    "name of a member",
		"routes a":                                `"a"`,
		"doctor":                                  seedEnv,
		"run":                                     "lu",
		"run ul --n 5":                            `"ul"`,
		"run lu":                                  "--matrix",
		"run lu --n 0":                            "at least 1",
		"run lu --n 1e3":                          "whole number",
		"run lu --n 5 --matrix a.mtx":             "not both",
		"run lu --rand 5 --matrix a.mtx":          "--rand",
		"run lu --n 5 --frobnicate":               "--frobnicate",
		"run lu --n 5 --resume":                   "--checkpoint-dir",
		"run lu --n 5 --checkpoint-dir --resume":  "needs a folder",
		"run lu --n 5 --checkpoint-dir=":          "needs a folder",
		"run lu --checkpoint-every 30":            "30s",
		"run lu --n 5 --out - --json":             "--json needs --out",
		"run lu --matrix main.go --out ./main.go": "overwrite",
	} {
		var stdout, stderr strings.Builder
		code := execute(t.Context(), strings.Fields(line), &stdout, &stderr)
		message := stderr.String()
		if code != exitUsage || stdout.Len() > 0 || strings.Count(message, "\n") != 1 || !strings.Contains(message, phrase) {
			t.Errorf("phx %s: exit %d, %q and %q; want exit 2 and one line with %q", line, code, &stdout, message, phrase)
		}
	}
}
