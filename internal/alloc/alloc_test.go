package alloc

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type vars map[string]string

func (v vars) get(name string) string { return v[name] }

// envOf reads "A=1;B=2".
func envOf(text string) vars {
	v := vars{}
	for pair := range strings.SplitSeq(text, ";") {
		name, value, _ := strings.Cut(pair, "=")
		v[name] = value
	}
	return v
}

func writeFile(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func tempFile(t testing.TB, text string) string {
	t.Helper()
	return writeFile(t, filepath.Join(t.TempDir(), "hosts"), text)
}

func loadCases[T any](t testing.TB, name string) []T {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	var cases []T
	if err := json.Unmarshal(data, &cases); err != nil || len(cases) == 0 {
		t.Fatalf("%d cases: %v", len(cases), err)
	}
	return cases
}

// show prints each node as user@name=slots/cpus, with its port and group.
func show(nodes []Node) string {
	var items []string
	for _, n := range nodes {
		item := strings.TrimPrefix(fmt.Sprintf("%s@%s=%d", n.User, n.Name, n.Slots), "@")
		if n.CPUs != 0 {
			item += fmt.Sprintf("/%d", n.CPUs)
		}
		if n.Port != 0 {
			item += fmt.Sprintf(",port%d", n.Port)
		}
		if n.HetGroup != 0 {
			item += fmt.Sprintf(",group%d", n.HetGroup)
		}
		items = append(items, item)
	}
	return strings.Join(items, " ")
}

// expect compares a result with want, or an error with what follows want's "!".
func expect(t *testing.T, got string, err error, want string) {
	t.Helper()
	if part, refused := strings.CutPrefix(want, "!"); refused {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %q, %v; want an error with %q", got, err, part)
		}
	} else if err != nil || got != want {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

type allocationCase struct {
	Name, Hostfile, Hosts string
	Env, Files            vars
	Want                  []Node
	Error                 bool
}

func TestAllocationCases(t *testing.T) {
	for _, c := range loadCases[allocationCase](t, "allocation.json") {
		t.Run(c.Name, func(t *testing.T) {
			dir := t.TempDir()
			for name, text := range c.Files {
				writeFile(t, filepath.Join(dir, name), text)
			}
			for name, value := range c.Env {
				if file, ok := strings.CutPrefix(value, "@"); ok {
					c.Env[name] = filepath.Join(dir, file)
				}
			}
			s := Sources{Env: c.Env.get, Host: c.Hosts}
			if c.Hostfile != "" {
				s.Hostfile = filepath.Join(dir, c.Hostfile)
			}
			got, err := Find(t.Context(), s)
			same := func(a, b Node) bool { return a.Name == b.Name && a.Slots == b.Slots }
			if (err != nil) != c.Error || !slices.EqualFunc(got.Nodes, c.Want, same) {
				t.Errorf("got %q, %v; want %q", show(got.Nodes), err, show(c.Want))
			}
			t.Log(err)
		})
	}
}

func TestFind(t *testing.T) {
	const (
		slurm = "SLURM_JOB_ID=7;SLURM_JOB_NODELIST=n[1-2];"
		wide  = slurm + "SLURM_TASKS_PER_NODE=4(x2);SLURM_JOB_CPUS_PER_NODE=16,8"
		het   = "SLURM_JOB_ID=7;SLURM_HET_SIZE=2;SLURM_JOB_NODELIST_HET_GROUP_0=a;SLURM_TASKS_PER_NODE_HET_GROUP_0=1;"
	)
	for _, c := range []struct{ env, file, host, want string }{
		{},
		{env: "SGE_ROOT=/opt/sge;HOSTNAME=login"},
		{env: wide, want: "n1=4/16 n2=4/8"},
		{env: wide + ";SLURM_CPUS_PER_TASK=12", want: "n1=4/1 n2=4/1"},
		{env: wide + ";SLURM_CPUS_PER_TASK=0", want: "!SLURM_CPUS_PER_TASK: "},
		{env: wide + ";SLURM_STEP_ID=0;SLURM_NODELIST=n2;SLURM_TASKS_PER_NODE=1", want: "n1=16/16 n2=8/8"},
		{env: wide + ";SLURM_STEP_ID=4294967290", want: "n1=4/16 n2=4/8"},
		{env: slurm + "SLURM_STEP_ID=0;SLURM_TASKS_PER_NODE=1", want: "n1=0 n2=0"},
		{env: slurm, want: "!neither SLURM_TASKS_PER_NODE"},
		{env: slurm + "SLURM_TASKS_PER_NODE=2(x2", want: "!SLURM_TASKS_PER_NODE="},
		{env: slurm + "SLURM_TASKS_PER_NODE=2(x1000000000)", want: "!the repeat"},
		{env: het + "SLURM_JOB_NODELIST_HET_GROUP_1=A,b;SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1=8(x2);SLURM_CPUS_PER_TASK_HET_GROUP_1=2", want: "a=5/5 b=4/4,group1"},
		{env: het, want: "!SLURM_JOB_NODELIST_HET_GROUP_1 is not set"},
		{env: "PBS_JOBID=1.head", want: "!PBS_NODEFILE is not set"},
		{env: "LSB_JOBID=1;LSB_MCPU_HOSTS=-x 2", want: "!LSB_MCPU_HOSTS: the host name"},
		{env: "JOB_ID=1;SGE_ROOT=/opt/sge;HOSTNAME=a;NSLOTS=1", want: "a=1"},
		{env: "CCP_NODES=2 A B 3 C 4", want: "A=1 B=3"},
		{env: "CCP_NODES=1 A -1", want: "!CCP_NODES: "},
		{env: "CCP_NODES=Overflow;CCP_NODES_CORES=1 A 2", want: "A=2"},

		{env: wide, host: "N2,n1:2", want: "n2=1/8 n1=2"},
		{env: wide, host: "n1:99,n2:*", want: "n1=4/16 n2=4/8"},
		{env: wide, host: "n1.hpc.test:1,n1:5", want: "n1=4/6"},
		{env: wide, file: "kim@n2\nn1 slots=2", want: "kim@n2=4/8 n1=2"},
		{env: wide, file: "n1\nn3", want: "!hosts, line 2: n3 is not in the Slurm allocation"},
		{env: wide, file: "n1", host: "n2", want: "!--host: n2 is not in "},
		{file: "w.a.test\nw.b.test", want: "w.a.test=0 w.b.test=0"},
		{file: "w.a.test\nw.b.test", host: "w", want: "!ambiguous"},
		{file: "w.a.test", host: "w.b.test", want: "!is not in"},
		{file: "kim@w.a.test\nx.a.test", host: "w:3", want: "kim@w.a.test=3"},
		{file: "127.0.0.1\n127.0.0.2", host: "127.0.0.3", want: "!is not in"},

		{host: "a,b,A", want: "a=2 b=1"},
		{host: "n[1,3-4]:2,kim@b:auto c : 3", want: "n1=2 n3=2 n4=2 kim@b=0 c=3"},
		{host: "::1,[2001:db8::1]:4,2001:DB8:0::1,fe80::1%eth0", want: "::1=1 2001:db8::1=5 fe80::1%eth0=1"},
		{host: "a:*,a:2", want: "!both in full"},
		{host: "a,4", want: "!is a number"},
		{host: "a:", want: "!missing"},
		{host: " , ", want: "!--host names no hosts"},
		{host: "n[1-1000000000]", want: "!more than 1048576 hosts"},
	} {
		t.Run(c.want, func(t *testing.T) {
			s := Sources{Env: envOf(c.env).get, Host: c.host}
			if c.file != "" {
				s.Hostfile = tempFile(t, c.file)
			}
			got, err := Find(t.Context(), s)
			expect(t, show(got.Nodes), err, c.want)
		})
	}
}

func TestSequence(t *testing.T) {
	s := Sources{Env: vars{}.get, Hostfile: tempFile(t, "ash:4\nn[1-2]\nASH\n")}
	got, err := Find(t.Context(), s)
	expect(t, strings.Join(got.Sequence, " "), err, "ash n1 n2 ash")
	s.Host = "N2,ash,n2"
	got, err = Find(t.Context(), s)
	expect(t, strings.Join(got.Sequence, " "), err, "n2 ash n2")
}

func TestSchedulerIsSetEvenWithAnError(t *testing.T) {
	for env, want := range map[string]Scheduler{
		"JOB_ID=1":                             None,
		"SLURM_JOBID=1;PBS_JOBID=1":            Slurm,
		"PBS_JOBID=1":                          PBS,
		"PBS_JOBID=1;PBS_VERSION=TORQUE-6.0.2": Torque,
		"LSB_JOBID=1":                          LSF,
		"JOB_ID=1;SGE_ROOT=/opt/sge":           GridEngine,
		"CCP_JOBID=1":                          HPCPack,
	} {
		if got, _ := Find(t.Context(), Sources{Env: envOf(env).get, Host: "a"}); got.Scheduler != want {
			t.Errorf("%s: got %q, want %q", env, got.Scheduler, want)
		}
	}
}

func TestSlurmStepNode(t *testing.T) {
	const step = "SLURM_STEP_ID=0;SLURM_JOB_NODELIST=n[1-4];"
	for env, want := range map[string]string{
		step + "SLURMD_NODENAME=n3;SLURM_NODEID=0":                    "n3 2 true",
		step + "SLURM_STEP_NODELIST=n[3-4];SLURM_NODEID=1":            "n4 3 true",
		step + "SLURMD_NODENAME=other;SLURM_NODEID=1":                 "other 1 true",
		step + "SLURMD_NODENAME=other":                                " 0 false",
		step + "SLURM_NODEID=9":                                       " 0 false",
		"SLURM_JOB_NODELIST=n[1-4];SLURMD_NODENAME=n1;SLURM_NODEID=0": " 0 false",

		step + "SLURM_HET_SIZE=2;SLURM_JOB_NODELIST_HET_GROUP_0=a,b;SLURM_JOB_NODELIST_HET_GROUP_1=b,c;SLURMD_NODENAME=c": "c 2 true",
	} {
		name, place, ok := SlurmStepNode(envOf(env).get)
		if got := fmt.Sprintf("%s %d %t", name, place, ok); got != want {
			t.Errorf("%s: got %q, want %q", env, got, want)
		}
	}
}

func BenchmarkFind100kNodes(b *testing.B) {
	const n = 100_000
	file := func(format string) string {
		var text strings.Builder
		for i := range n {
			fmt.Fprintf(&text, format, i)
		}
		return tempFile(b, text.String())
	}
	slurm := envOf("SLURM_JOB_ID=1;SLURM_JOB_NODELIST=n[000000-099999];SLURM_TASKS_PER_NODE=4(x100000);SLURM_JOB_CPUS_PER_NODE=8(x100000)")
	hostfile := file("n%06d.hpc.test slots=4 # rack\n")
	for name, s := range map[string]Sources{
		"slurm":          {Env: slurm.get},
		"pbs":            {Env: vars{"PBS_NODEFILE": file(strings.Repeat("n%06[1]d\n", 4))}.get},
		"hostfile":       {Env: vars{}.get, Hostfile: hostfile},
		"slurm+hostfile": {Env: slurm.get, Hostfile: hostfile},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if got, err := Find(b.Context(), s); err != nil || len(got.Nodes) != n {
					b.Fatal(len(got.Nodes), err)
				}
			}
		})
	}
}
