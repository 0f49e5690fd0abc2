package launch

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/phx-grid/phx/internal/files"
)

const (
	// maxHosts stops a typing mistake such as node[1-100000] before it starts any ssh.
	maxHosts     = 4096
	maxFileBytes = 1 << 20
)

// Hosts is a list of destinations for ssh, each of them once: a scheduler's node
// file repeats a host for each of its cores.
type Hosts struct {
	Names []string
	seen  map[string]bool
}

// Add adds hosts that are separated by commas or blanks, and may have ranges
// such as rack[1-2]-node[01-16,20].
func (h *Hosts) Add(list string) error { return h.addPatterns(splitPatterns(list)) }

func splitPatterns(list string) []string {
	inRange := false
	return strings.FieldsFunc(list, func(r rune) bool {
		inRange = r == '[' || inRange && r != ']'
		return !inRange && (r == ',' || unicode.IsSpace(r))
	})
}

func (h *Hosts) addPatterns(patterns []string) error {
	if h.seen == nil {
		h.seen = map[string]bool{}
	}
	for _, pattern := range patterns {
		made := 0 // counts repeats too
		if err := expand("", pattern, func(name string) error {
			if !h.seen[name] {
				h.seen[name], h.Names = true, append(h.Names, name)
			}
			if made == maxHosts || len(h.Names) > maxHosts {
				return fmt.Errorf("that makes more than %d hosts", maxHosts)
			}
			made++
			return nil
		}); err != nil {
			return fmt.Errorf("%.80q: %w", pattern, err)
		}
	}
	return nil
}

// Read adds the hosts of a file, whose lines are as for [Hosts.Add], or as a
// scheduler or an MPI has them. A comment runs from # to the end of its line.
func (h *Hosts) Read(r io.Reader) error {
	text, err := files.ReadText(r, maxFileBytes+1)
	switch {
	case err != nil:
		return err
	case len(text) > maxFileBytes, strings.Contains(text, "\x00"):
		return errors.New("it is no list of hosts: want plain text with a host on each line")
	}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n") {
		line, _, _ = strings.Cut(line, "#")
		if err := h.addLine(line); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return nil
}

// What other tools' files say beside a host. A node counts its own CPUs, so none of
// it is used.
var (
	// Open MPI: "a slots=4 max_slots=8". MPICH: "a:4 binding=user:0,1 ifhn=a-ib".
	mpiSetting = regexp.MustCompile(`\s(slots|max[-_]slots|count|cpu|binding|ifhn)\s*=\s*\S+`)
	// A longer number is more likely to be meant as a port.
	mpichCount = regexp.MustCompile(`^([^:]+):\d{1,3}$`)
	// Grid Engine: host, slots, queue and processors, as in "a 4 all.q@a UNDEFINED".
	gridEngineLine = regexp.MustCompile(`^(\S+) \d+( (\S+@\S+|\S+\.q|UNDEFINED|<NULL>)( UNDEFINED| <NULL>| \d+[-,]\S+)?)?$`)
)

func (h *Hosts) addLine(line string) error {
	line = strings.Join(strings.Fields(line), " ")
	patterns := splitPatterns(gridEngineLine.ReplaceAllString(mpiSetting.ReplaceAllString(line, ""), "$1"))
	for i, pattern := range patterns {
		// The line's other words may be no hosts either, so none is tried.
		if len(patterns) > 1 && (number.MatchString(pattern) || strings.Contains(pattern, "=")) {
			return fmt.Errorf("cannot read %.80q in %.80q: want hosts such as user@name or ssh://user@name:port, "+
				"or a line of a PBS, Grid Engine, Open MPI or MPICH host file", pattern, line)
		}
		patterns[i] = mpichCount.ReplaceAllString(pattern, "$1")
	}
	return h.addPatterns(patterns)
}

var numberRange = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)

// expand calls add with done followed by each name that pattern stands for. A
// number is as wide as the first of its range is written.
func expand(done, pattern string, add func(string) error) error {
	head, rest, opened := strings.Cut(pattern, "[")
	ranges, tail, closed := strings.Cut(rest, "]")
	switch {
	case opened != closed, strings.Contains(head, "]"):
		return errors.New("its brackets do not match")
	case !opened:
		return add(done + head)
	}
	for r := range strings.SplitSeq(ranges, ",") {
		ends := numberRange.FindStringSubmatch(strings.TrimSpace(r))
		if ends == nil {
			return errors.New("want numbers in brackets, such as node[01-16,20]")
		}
		first, _ := strconv.Atoi(ends[1]) // nine digits at most
		last, err := strconv.Atoi(ends[2])
		if err != nil {
			last = first
		}
		if last < first {
			return fmt.Errorf("the range %s runs backwards", r)
		}
		for n := first; n <= last; n++ {
			if err := expand(fmt.Sprintf("%s%s%0*d", done, head, len(ends[1]), n), tail, add); err != nil {
				return err
			}
		}
	}
	return nil
}

var (
	// hostName is narrower than what ssh takes, which may put a name into the
	// shell command of a ProxyCommand.
	hostName = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.@:%+-]*$`)
	number   = regexp.MustCompile(`^\d+$`)
)

// machineOf returns the machine that a destination names, without user and
// port, or why ssh should not be given it.
func machineOf(host string) (string, error) {
	plain, isURL := strings.CutPrefix(host, "ssh://")
	machine := plain[strings.LastIndex(plain, "@")+1:]
	if isURL {
		machine, _, _ = strings.Cut(machine, ":")
	}
	_, notIP := netip.ParseAddr(machine)
	switch {
	case strings.HasPrefix(plain, "-"), strings.HasPrefix(machine, "-"):
		return "", errors.New("ssh would take that name for an option: pass options with --ssh")
	case strings.Contains(host, "="), number.MatchString(machine):
		return "", errors.New("that is no host name: to set the workers of the nodes, use --workers")
	case machine == "", !hostName.MatchString(plain):
		return "", errors.New("that is no host name: want host, user@host or ssh://user@host:port")
	case strings.Contains(machine, ":") && notIP != nil:
		return "", errors.New("ssh takes a port as ssh://host:port; to set the workers of the nodes, use --workers")
	}
	return machine, nil
}
