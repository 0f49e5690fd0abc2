package bootstrap

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/phx-grid/phx/discovery"
	"github.com/phx-grid/phx/internal/admin/control"
	"github.com/phx-grid/phx/internal/cond"
	"github.com/phx-grid/phx/internal/files"
	"github.com/phx-grid/phx/routing/link"
)

// Commands remember the hosts that they have seen, and turn to them when no seed answers.
// There is one file for each list of seeds. It has nothing of the token, which all of a
// user's clusters may share. The hosts' IDs tell the cluster from a later one at their addresses.

const (
	knownVersion = 1
	// These bound the folder, and with maxKnownBytes what is read of a file.
	maxKnownClusters, maxKnownHosts, maxKnownAddrs = 32, 16, 4
	maxKnownBytes                                  = 64 << 10
	recallTimeout                                  = 3 * time.Second
)

type knownCluster struct {
	Version int         `json:"version"`
	Hosts   []knownHost `json:"hosts"`
}

type knownHost struct {
	ID    string   `json:"id"`
	Addrs []string `json:"addrs"`
}

// KnownDir returns the user's folder of remembered hosts, or "" if there is no cache folder.
func KnownDir() string {
	cache, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(cache, "phx", "members")
}

// Recall returns the cluster with its hosts remembered in dir from now on. If no seed answers
// and a remembered host does, that takes their place, and replaced is set.
func (c Cluster) Recall(ctx context.Context, dir string) (_ Cluster, replaced bool) {
	if dir == "" || len(c.Seeds) == 0 {
		return c, false
	}
	seeds := sha256.Sum256([]byte(strings.Join(slices.Sorted(slices.Values(c.Seeds)), ",")))
	c.knownFile = filepath.Join(dir, fmt.Sprintf("%x.json", seeds[:12]))
	hosts := readKnown(c.knownFile)
	if len(hosts) == 0 || anyAnswers(ctx, c.Seeds) || c.answersOverQUIC(ctx) {
		return c, false
	}
	var addrs []string
	for _, h := range hosts {
		addrs = append(addrs, h.Addrs...)
	}
	isKnown := func(m control.Member) bool {
		return slices.ContainsFunc(hosts, func(h knownHost) bool { return h.ID == m.ID })
	}
	ctx, cancel := context.WithTimeout(ctx, recallTimeout)
	defer cancel()
	found := make(chan string, len(addrs))
	var remember sync.Once
	cond.FirstToWork(ctx, addrs, len(addrs), func(ctx context.Context, addr string) error {
		status, err := control.Client{Seeds: []string{addr}, Token: c.Token.Secret}.Status(ctx)
		if err != nil || !slices.ContainsFunc(status.Members, isKnown) {
			return errors.New("no member of the cluster is there")
		}
		remember.Do(func() { c.RememberStatus(status) })
		found <- addr
		return nil
	})
	recalled := c
	if replaced = len(found) > 0; replaced {
		recalled.Seeds = []string{<-found}
	}
	return recalled, replaced
}

// answersOverQUIC is for seeds that have no TCP port.
func (c Cluster) answersOverQUIC(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := control.Client{Seeds: c.Seeds, Token: c.Token.Secret, Links: []string{string(link.QUIC)}}.Status(ctx)
	return err == nil
}

// Remember stores the hosts among a node's members, if the cluster came from [Cluster.Recall].
func (c Cluster) Remember(members []discovery.Member) {
	var hosts []knownHost
	for _, m := range members {
		if m.Role == discovery.Host && m.State == discovery.Alive {
			hosts = append(hosts, knownHost{m.ID.String(), m.Addrs})
		}
	}
	c.remember(hosts)
}

// RememberStatus is [Cluster.Remember] for a command that has asked without joining.
func (c Cluster) RememberStatus(status control.Status) {
	var hosts []knownHost
	for _, m := range status.Members {
		if m.Role == discovery.Host.String() && m.State == discovery.Alive.String() {
			hosts = append(hosts, knownHost{m.ID, m.Addrs})
		}
	}
	c.remember(hosts)
}

func (c Cluster) remember(hosts []knownHost) {
	if c.knownFile == "" || len(hosts) == 0 {
		return
	}
	// A sample at random is unlikely to go all at once.
	rand.Shuffle(len(hosts), func(i, j int) { hosts[i], hosts[j] = hosts[j], hosts[i] })
	if writeKnown(c.knownFile, bounded(hosts)) == nil { // a command works without the file
		forgetOldest(filepath.Dir(c.knownFile))
	}
}

func bounded(hosts []knownHost) []knownHost {
	hosts = hosts[:min(len(hosts), maxKnownHosts)]
	for i, h := range hosts {
		hosts[i].Addrs = h.Addrs[:min(len(h.Addrs), maxKnownAddrs)]
	}
	return hosts
}

// readKnown returns no hosts for a file that is missing, damaged or of another version.
func readKnown(path string) []knownHost {
	if files.CheckOwn(path) != nil {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	return decodeKnown(f)
}

func decodeKnown(r io.Reader) []knownHost {
	var known knownCluster
	text, err := files.ReadText(r, maxKnownBytes)
	if err != nil || json.Unmarshal([]byte(text), &known) != nil || known.Version != knownVersion {
		return nil
	}
	return bounded(known.Hosts)
}

func writeKnown(path string, hosts []knownHost) error {
	if err := files.MkdirOwn(filepath.Dir(path)); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), "*.draft")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }() // fails after the rename
	if err := errors.Join(json.NewEncoder(draft).Encode(knownCluster{knownVersion, hosts}), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// forgetOldest bounds the folder. In time it also removes the drafts of commands that were killed.
func forgetOldest(dir string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed stays
	var infos []os.FileInfo
	for _, e := range entries {
		if info, err := e.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	slices.SortFunc(infos, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range infos[min(len(infos), maxKnownClusters):] {
		_ = os.Remove(filepath.Join(dir, info.Name())) // another command may have been quicker
	}
}
