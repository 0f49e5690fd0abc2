package sweep

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// unsupported has GNU parallel's flags that a sweep lacks, each group with what to do instead.
var unsupported = []struct{ flags, advice string }{
	{"-n --max-args -N --max-replace-args -L -l --max-lines -m -X --xargs -s --max-chars -x --exit",
		"a task gets one argument from each source; for more, put them on one line and use --colsep"},
	{"--pipe --spreadstdin --pipe-part --pipepart --block --block-size --block-timeout --bt --cat --fifo --recstart --recend " +
		"--regexp --remove-rec-sep --removerecsep --rrs --round-robin --round --shard --bin --group-by --tee",
		"split the input into files, and give their names as arguments"},
	{"-S --sshlogin --sshloginfile --slf --ssh --ssh-delay -M --controlmaster --filter-hosts --hostgroups --hgrp --rsync-opts",
		"tasks run on the members of the cluster that --seed names"},
	{"--onall --nonall", "`phx exec` runs a command on every member"},
	{"-u --ungroup --line-buffer --linebuffer --lb --latest-line --ll", "a task's output is printed whole, when it has ended"},
	{"--bar --eta --progress", "progress is shown if standard error is a terminal"},
	{"--files --output-as-files --outputasfiles", "use --results"},
	{"--memfree --memsuspend --load --noswap --limit", "say what a task needs with --cpus and --mem"},
	{"--retry-failed", "repeat the command with --resume-failed"},
	{"--header --skip-first-line", "drop the first line with `tail -n +2`, and number the columns"},
	{"--csv", "--colsep splits columns that have no quotes"},
	{"--workdir --wd", "begin the command with cd"},
	{"--env --record-env --session", "set the variables in the command"},
	{"-i", "use -I"},
	{"--arg-file-sep --arg-sep --basenamereplace --bnr --basenameextensionreplace --bner --bg --color --color-failed --cf " +
		"--compress --compress-program --decompress-program --ctag --ctagstring --delay --dirnamereplace --dnr -E -e --eof " +
		"--embed --extensionreplace --er --fg --filter --gnu -p --interactive --max-line-length-allowed --minversion --nice " +
		"--no-keep-order --number-of-cpus --number-of-cores --number-of-sockets --number-of-threads -o --open-tty --parens " +
		"--plain --plus --process-slot-var -J --profile --rpl --semaphore --semaphore-name --id --semaphore-timeout --st " +
		"--seqreplace --shebang --hashbang --shebang-wrap --shell-completion --shell-quote --shellquote --show-limits --shuf --silent " +
		"--slotreplace --sql --sql-master --sql-and-worker --sql-worker --template --tmpl --term-seq --tmpdir --tmux " +
		"--tmuxpane --total-jobs --total --tty --use-sockets-instead-of-threads --use-cores-instead-of-threads " +
		"--use-cpus-instead-of-cores -t -v --verbose -V --version --wait",
		"--help lists the flags that are"},
}

// ExplainFlag rewords an error of parsing flags if it is about one of GNU parallel's that a
// sweep lacks. It returns any other error as it is.
func ExplainFlag(err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	flag := "--" + unknown.GetSpecifiedName()
	if unknown.GetSpecifiedShortnames() != "" {
		flag = flag[1:]
	}
	for _, group := range unsupported {
		if slices.Contains(strings.Fields(group.flags), flag) {
			return fmt.Errorf("GNU parallel's %s is not supported: %s", flag, group.advice)
		}
	}
	return err
}
