package bootstrap

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/node"
)

func startHost(t *testing.T, c Cluster, listen string) *node.Node {
	t.Helper()
	n, err := c.Start(t.Context(), Options{Notef: t.Logf, Config: node.Config{Listen: listen, Role: discovery.Host, Workers: node.NoWorkers}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { n.Close() })
	return n
}

func TestARememberedHostStandsInOnlyForItsOwnCluster(t *testing.T) {
	dir, fresh := t.TempDir(), Private()
	seed := startHost(t, fresh, Loopback)
	given := Cluster{Seeds: []string{seed.Addr()}, Token: fresh.Token}
	other := startHost(t, given, Loopback)
	otherAddr := other.Addr()
	recall := func(when string, want string) Cluster {
		t.Helper()
		c, replaced := given.Recall(t.Context(), dir)
		if !slices.Equal(c.Seeds, []string{want}) || replaced != (want != given.Seeds[0]) {
			t.Errorf("%s, the seeds are %v (replaced: %t), want %s", when, c.Seeds, replaced, want)
		}
		return c
	}

	c := recall("at first", given.Seeds[0])
	c.Remember(other.Members())
	recall("while the seed is there", given.Seeds[0])
	if data, err := os.ReadFile(c.knownFile); err != nil || bytes.Contains(data, []byte(fresh.Token.Secret)) {
		t.Errorf("the file has %q (%v)", data, err)
	}
	seed.Close()
	recall("once the seed has gone", otherAddr)
	other.Close()
	startHost(t, fresh, otherAddr)
	recall("with a new cluster at the host's address", given.Seeds[0])
}

func TestTheFolderIsBounded(t *testing.T) {
	dir := t.TempDir()
	for i := range maxKnownClusters + 5 {
		c := Cluster{knownFile: filepath.Join(dir, fmt.Sprint(i))}
		c.remember(slices.Repeat([]knownHost{{"id", make([]string, 100)}}, 100))
	}
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) != maxKnownClusters {
		t.Fatalf("%d files (%v)", len(entries), err)
	}
	data, err := os.ReadFile(filepath.Join(dir, entries[0].Name()))
	if hosts := bytes.Count(data, []byte("addrs")); err != nil || hosts != maxKnownHosts {
		t.Errorf("%d hosts (%v)", hosts, err)
	}
}

func TestAFolderThatCannotBeWrittenDoesNoHarm(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	c, replaced := Cluster{Seeds: []string{Loopback}}.Recall(t.Context(), filepath.Join(file, "members"))
	if c.remember([]knownHost{{ID: "id"}}); replaced || readKnown(c.knownFile) != nil {
		t.Error("something was remembered")
	}
}

const knownSample = `{"version":1,"hosts":[{"id":"a","addrs":["127.0.0.1:1"]}]}`

func TestOnlyAWholeFileOfThisVersionIsRead(t *testing.T) {
	for text, want := range map[string]int{
		knownSample: 1, "\ufeff" + knownSample + "\r\n": 1,
		"": 0, "null": 0, knownSample[:40]: 0, `{"version":2,"hosts":[{"id":"a"}]}`: 0,
	} {
		if got := decodeKnown(bytes.NewBufferString(text)); len(got) != want {
			t.Errorf("%q gives %v", text, got)
		}
	}
}

func FuzzKnown(f *testing.F) {
	f.Add([]byte(knownSample))
	f.Fuzz(func(t *testing.T, data []byte) {
		hosts := decodeKnown(bytes.NewReader(data))
		if len(hosts) > maxKnownHosts || slices.ContainsFunc(hosts, func(h knownHost) bool { return len(h.Addrs) > maxKnownAddrs }) {
			t.Errorf("the hosts are %v", hosts)
		}
	})
}
