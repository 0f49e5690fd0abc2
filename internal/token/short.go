package token

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"unicode/utf8"
)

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
