package machine

import (
	"testing"
	"testing/fstest"
)

const gib = 1 << 30

func tree(files map[string]string) fstest.MapFS {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return root
}

func TestTheLowestLimitOfAnyCgroupAboveCounts(t *testing.T) {
	const version2 = "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	for name, tc := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"no cgroups": {nil, 100 * gib},
		"no limit": {map[string]string{
			"proc/self/cgroup": "0::/a\n", "proc/self/mountinfo": version2, "sys/fs/cgroup/a/memory.max": "max\n",
		}, 100 * gib},
		"memory.high below memory.max": {map[string]string{
			"proc/self/cgroup": "0::/a\n", "proc/self/mountinfo": version2,
			"sys/fs/cgroup/a/memory.max": "10737418240\n", "sys/fs/cgroup/a/memory.high": "5368709120\n",
		}, 5 * gib},
		"a parent's limit": {map[string]string{
			"proc/self/cgroup": "0::/job/step:0/task\n", "proc/self/mountinfo": version2,
			"sys/fs/cgroup/job/memory.high": "5368709120\n", "sys/fs/cgroup/job/step:0/task/memory.max": "10737418240\n",
			"sys/fs/cgroup/other/memory.max": "1\n", "sys/fs/memory.max": "1\n",
		}, 5 * gib},
		"a container's own namespace": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": version2, "sys/fs/cgroup/memory.max": "5368709120\n",
		}, 5 * gib},
		"outside the namespace": {map[string]string{
			"proc/self/cgroup": "0::/../../a\n", "proc/self/mountinfo": version2, "sys/a/memory.max": "1\n",
		}, 100 * gib},
		"version 1, of which a container shows a part": {map[string]string{
			"proc/self/cgroup": "4:cpu:/\n3:memory:/docker/c1\n0::/\n",
			"proc/self/mountinfo": version2 + "31 24 0:27 / /cpu rw - cgroup cgroup rw,cpu\n" +
				"32 24 0:28 /docker/c /wrong rw - cgroup cgroup rw,memory\n" + `33 24 0:28 /docker/c1 /my\040memory rw - cgroup cgroup rw,memory`,
			"my memory/memory.limit_in_bytes": "9223372036854771712\n", "wrong/memory.limit_in_bytes": "1\n",
			"my memory/memory.stat": "rss 1\nhierarchical_memory_limit 5368709120\ntotal_rss 1\n",
		}, 5 * gib},
	} {
		if got := budget(append(cgroupLimits(tree(tc.files)), limit{bytes: 100 * gib}), nil); got != tc.want/5*4 {
			t.Errorf("%s: got %d, want %d", name, got, tc.want/5*4)
		}
	}
}

func TestSlurmsMemoryIsDividedAmongAStepsTasks(t *testing.T) {
	for name, tc := range map[string]struct {
		env  map[string]string
		want int64
	}{
		"--mem":         {map[string]string{"MEM_PER_NODE": "10240"}, 8 * gib},
		"--mem=0":       {map[string]string{"MEM_PER_NODE": "0"}, 80 * gib},
		"--mem-per-cpu": {map[string]string{"MEM_PER_CPU": "1280", "CPUS_ON_NODE": "4"}, 4 * gib},
		"nonsense":      {map[string]string{"MEM_PER_NODE": "99999999999999999999", "STEP_TASKS_PER_NODE": "(x"}, 80 * gib},
		"a batch step":  {map[string]string{"MEM_PER_NODE": "10240", "TASKS_PER_NODE": "4"}, 8 * gib},
		"four tasks":    {map[string]string{"MEM_PER_NODE": "10240", "STEP_TASKS_PER_NODE": "4(x3),2", "NODEID": "2"}, 2 * gib},
		"the last node": {map[string]string{"STEP_TASKS_PER_NODE": "4(x3),2", "NODEID": "3"}, 40 * gib},
	} {
		tc.env["JOB_ID"] = "7"
		env := func(name string) string { return tc.env[name[len("SLURM_"):]] }
		if got := budget(slurmLimits(env, 100*gib), nil); got != tc.want {
			t.Errorf("%s: got %d, want %d", name, got, tc.want)
		}
	}
}
