// Package token finds the secret that the nodes of a cluster share, and makes
// one for a user who has none. It refuses a short token anywhere but on loopback.
//
// A token file has no fields, and so no layout to change: all its text, without
// the space around it, is the secret. Every release must read it so.
package token

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/phx-grid/phx/internal/files"
)

// Env is the environment variable that holds the token.
const Env = "PHX_TOKEN"

// Advice tells a user how to get a cluster's token.
const Advice = "run `phx token` on a member's machine, and pass what it prints in " + Env + " or with --token-file"

const (
	// prefix versions the tokens made here, so that a later format can be told
	// from this one. Tokens that users choose need not have it.
	prefix = "phx1_"
	// maxFileBytes stops a wrong path, such as a device, from being read forever.
	maxFileBytes = 64 << 10
)

// ErrMissing reports that the user has no token.
var ErrMissing = errors.New("no cluster token")

// ErrNotStored reports that a new token could not be written.
var ErrNotStored = errors.New("cannot store a new cluster token")

// Token is a secret and the place where it was found.
type Token struct {
	Secret string
	// Source is a path or [Env], for messages.
	Source string
}

// New returns a fresh random secret.
func New() string { return prefix + rand.Text() }

// Clean removes what editors and shells put around a secret.
func Clean(s string) string { return strings.Trim(s, "\ufeff\u00a0 \t\r\n") }

// Find returns the token from file unless that is "", else from [Env], else
// from phx/token in the user's config folder. It refuses a file that is open to
// other users.
func Find(file string) (Token, error) {
	if file != "" {
		return read(file)
	}
	if secret := Clean(os.Getenv(Env)); secret != "" {
		return Token{secret, Env}, nil
	}
	path, err := defaultPath()
	if err != nil {
		return Token{}, fmt.Errorf("%w: %s", ErrMissing, Advice)
	}
	t, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Token{}, fmt.Errorf("%w in %s: %s", ErrMissing, path, Advice)
	}
	return t, err
}

// FindOrCreate is [Find] for the founder of a cluster: it stores a new token
// if the user has none. Processes that call it at once all get the same one.
// If the token cannot be stored, the error is [ErrNotStored].
func FindOrCreate(file string) (Token, error) {
	t, err := Find(file)
	if !errors.Is(err, ErrMissing) {
		return t, err
	}
	path, err := defaultPath()
	if err == nil {
		err = create(path)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return Token{}, fmt.Errorf("%w (%w): set %s to a long random string", ErrNotStored, err, Env)
	}
	return read(path)
}

func defaultPath() (string, error) {
	dir, err := os.UserConfigDir()
	return filepath.Join(dir, "phx", "token"), err
}

func read(path string) (Token, error) {
	f, err := os.Open(path)
	if err != nil {
		return Token{}, fmt.Errorf("read the cluster token: %w", err)
	}
	defer f.Close()
	// A pipe's or a terminal's mode says nothing about who sees its text.
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && openToOthers(info) {
		return Token{}, fmt.Errorf("the token file %s is open to other users (mode %04o): run `chmod 600` on it, "+
			"or mount it with mode 0400; if somebody may have read it, change the token", path, info.Mode().Perm())
	}
	text, err := files.ReadText(f, maxFileBytes+1)
	if err != nil {
		return Token{}, fmt.Errorf("read the cluster token: %w", err)
	}
	if len(text) > maxFileBytes {
		return Token{}, fmt.Errorf("%s is too large to be a token file: %s", path, Advice)
	}
	secret := Clean(text)
	if secret == "" {
		return Token{}, fmt.Errorf("the token file %s is empty: remove it, or %s", path, Advice)
	}
	return Token{secret, path}, nil
}

// openToOthers reports whether other users may read or write a file. The group
// counts only on the user's own file: systemd's credentials and Kubernetes'
// secrets belong to root, and let a service in through the group's bits.
func openToOthers(info fs.FileInfo) bool {
	if runtime.GOOS == "windows" { // modes mean nothing there
		return false
	}
	return info.Mode()&0o006 != 0 || info.Mode()&0o060 != 0 && files.Owned(info)
}

// create stores a new token at path, or fails with [fs.ErrExist]. The file is
// written aside and then linked: unlike a rename, a link never replaces the
// token of a faster process, and nobody can read the file half written.
func create(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(dir, ".token-*") // mode 0600
	if err != nil {
		return err
	}
	defer os.Remove(f.Name()) //nolint:errcheck // a leftover is private and harmless
	if err := writeNew(f); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// Some file systems have no links. There is still only one winner.
	f, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return writeNew(f)
}

func writeNew(f *os.File) error {
	_, err := f.WriteString(New() + "\n")
	return errors.Join(err, f.Sync(), f.Close())
}

// minChars is the least length of a token on a network. Whoever reaches a node
// can fetch its certificate, and test guesses against that offline.
const minChars = 16

// ErrShort reports a token that is fit only for loopback.
var ErrShort = errors.New("the token is too short")

// Short reports whether secret is fit only for loopback.
func Short(secret string) bool { return utf8.RuneCountInString(secret) < minChars }

// CheckHost returns [ErrShort] if secret is short, unless all of host's addresses
// are on loopback. The empty host stands for every interface.
func CheckHost(ctx context.Context, secret, host string) error {
	if !Short(secret) {
		return nil
	}
	if host != "" {
		ips, err := net.DefaultResolver.LookupIPAddr(ctx, host)
		if err == nil && !slices.ContainsFunc(ips, func(ip net.IPAddr) bool { return !ip.IP.IsLoopback() }) {
			return nil
		}
	}
	return fmt.Errorf("%w to use beyond loopback (%s), as whoever guesses it can run commands: give every node one of "+
		"%d or more random characters, such as `openssl rand -hex 16` prints, or keep to this machine with --listen 127.0.0.1",
		ErrShort, cmp.Or(host, "every interface"), minChars)
}
