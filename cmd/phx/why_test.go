package main

import (
	"encoding/json"
	"testing"

	"github.com/phx-grid/phx/internal/admin/inspect"
)

// Scripts rely on these fields, and on no others.
func TestWhyAsJSON(t *testing.T) {
	worker := inspect.Worker{
		Job: "j", Cells: 2, Running: []inspect.Task{{Handler: true, Cell: 1, Tag: 7, AgeSeconds: 0.5}},
		Detail: inspect.Detail{Later: []inspect.Mail{{Count: 1, Bytes: 3, To: 1}}},
	}
	r, err := explainJob(inspect.Cluster{
		Nodes: []inspect.Node{
			{Member: inspect.Member{ID: "aaaaaaaaaa", Name: "a"}, Snapshot: &inspect.Snapshot{Workers: []inspect.Worker{worker}}},
			{Member: inspect.Member{ID: "bbbbbbbbbb", Name: "b", Role: "host"}},
		},
		Jobs: []inspect.Job{{ID: "j", Driver: "aaaaaaaaaa", Waiting: "room"}},
	}, "j", "bbbbbbbb")
	const want = `{"causes":["The job is waiting for room."],"parts":[` +
		`{"name":"a","id":"aaaaaaaaaa","silent":false,"text":"drives job j","waits":[]},` +
		`{"name":"a","id":"aaaaaaaaaa","silent":false,"text":"cells 2, ready 0","waits":[` +
		`{"kind":"running","text":"the handler of cell 1 (tag 7, from 0), for 500ms","age_s":0.5},` +
		`{"kind":"later","text":"1 message with tag 0 (3 B, from 0 to 1)","tag":0,"messages":1}]}],` +
		`"stacks":[{"name":"b","id":"bbbbbbbbbb","role":"host","text":""}]}`
	if got, _ := json.Marshal(r); err != nil || string(got) != want {
		t.Errorf("got  %s (%v),\nwant %s", got, err, want)
	}
}
