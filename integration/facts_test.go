package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/topology"
	"github.com/muster-hpc/muster/proc"
)

// facts is what a rank may ask about itself, named as pmixself prints it.
type facts struct {
	Rank, PID, App, Restarts, Size, Universe int
	Node, Scratch                            string
	TopScratch                               string          `json:"top_scratch"`
	JobScratch                               string          `json:"job_scratch"`
	LocalRank                                int             `json:"local_rank"`
	NodeRank                                 int             `json:"node_rank"`
	NUMARank                                 int             `json:"numa_rank"`
	PackageRank                              int             `json:"package_rank"`
	LocalSize                                int             `json:"local_size"`
	LocalPeers                               []proc.Rank     `json:"local_peers"`
	BoundTo                                  proc.NumberList `json:"bound_to"`
	Programs                                 []client.Program
	Locality                                 []proc.Locality // to each rank
}

func (f facts) with(d *client.Details) facts {
	f.Universe, f.TopScratch, f.JobScratch, f.Scratch = d.Universe, d.TopScratch, d.JobScratch, d.Scratch
	f.NUMARank, f.PackageRank, f.LocalPeers, f.Programs = d.NUMARank, d.PackageRank, d.LocalPeers, d.Programs
	if d.Bound {
		f.BoundTo = d.Seat.CPUs
	}
	return f
}

// String shows a command alike as words and, as PMIx gives it, joined.
func (f facts) String() string {
	type plain facts
	return fmt.Sprintf("%+v", plain(f))
}

func (c *cluster) lookUpFacts(job string, rank int) (facts, proc.Seat) {
	name := fmt.Sprint(job, ".", rank)
	p := decode[client.Process](c, "lookup", name)
	f := facts{Rank: int(p.Rank), PID: p.PID, App: p.App, Restarts: p.Attempt, Size: p.Size, Node: p.Node, LocalRank: p.LocalRank, NodeRank: p.NodeRank, LocalSize: p.LocalSize}
	for peer := range p.Size {
		f.Locality = append(f.Locality, decode[proc.Locality](c, "lookup", name, "--peer", fmt.Sprint(job, ".", peer)))
	}
	return f.with(p.Details), p.Details.Seat
}

// buildPMIxSelf uses Debian's headers, which also fit the later libpmix that Open MPI 5 comes with.
func buildPMIxSelf(t *testing.T, l library) (program, libpmix string) {
	dir := filepath.Join(l.tool(t, "mpicc"), "..", "..", "lib")
	headers, _ := filepath.Glob("/usr/lib/*/pmix2/include/pmix.h")
	if headers == nil {
		skipWithout(t, "Debian's libpmix-dev")
	}
	root := filepath.Join(headers[0], "..", "..")
	if l.suffix != "" {
		dir = filepath.Join(root, "lib")
	}
	program, libpmix = "pmixself-"+l.name, filepath.Join(dir, "libpmix.so.2")
	compile(t, program, "cc", "-o", executable(program), "-I", filepath.Join(root, "include"), "testdata/pmixself.c", libpmix, "-Wl,-rpath,"+dir)
	return program, libpmix
}

func TestPMIxLookupAndGoAgreeWithTheKernel(t *testing.T) {
	needGo(t, "goself")
	for _, l := range openMPIs {
		for _, binding := range []string{"none", "core"} {
			t.Run(l.name+"/"+binding, func(t *testing.T) {
				pmixself, libpmix := buildPMIxSelf(t, l)
				t.Parallel()
				c := up(t, 2, "--slots", "4")
				check(t, os.Mkdir(c.path("sub"), 0o700))
				c.run("run", "--detach", "-n", "1", "sleep", "600") // which takes the first node rank
				c.awaitRunning("1")
				run := c.command("run", "--bind-to", binding, "-n", "1", "goself", "exec", pmixself, ":", "-n", "3", "-wdir", "sub", "goself", "exec", pmixself).
					withEnv("MUSTER_PMIX="+libpmix, "RELEASE="+c.path("release")).start().awaitOutput("\n", 4)
				c.awaitRunning("2")
				all, seats := make([]facts, 4), make([]proc.Seat, 4)
				var want []string
				for rank := range all {
					all[rank], seats[rank] = c.lookUpFacts("2", rank)
					want = append(want, all[rank].String())
					expectKernelAgrees(t, all[rank], seats[rank])
					equal(t, "bound", all[rank].BoundTo != "", binding != "none")
				}
				third := all[2]
				equal(t, "rank 2", fmt.Sprint(third.LocalPeers, third.LocalRank, third.NodeRank, third.App, third.Universe, third.Programs[1].Leader), "[0 1 2] 2 3 1 8 1")
				expectLocality(t, all, seats)
				c.write("release", "")
				result := run.wait().expect(0)
				equal(t, "PMIx's facts", readFacts(t, result.stdout, func(f facts) facts { return f }), strings.Join(want, "\n"))
				equal(t, "the Go client's facts", readFacts(t, result.stderr, func(self goFacts) facts {
					equal(t, "the Go client's seat", self.Seat, seats[self.Name.Rank])
					return self.facts()
				}), strings.Join(want, "\n"))
				_, err := os.Stat(third.JobScratch)
				equal(t, "the job's scratch is removed", errors.Is(err, fs.ErrNotExist), true)
			})
		}
	}
}

func TestEveryLibraryKnowsItsPlace(t *testing.T) {
	for _, l := range libraries {
		t.Run(l.name, func(t *testing.T) {
			mpiwhere := l.build(t, "mpiwhere")
			c := up(t, 2)
			c.write("ranks", "rank 0=node0 slot=0\nrank 1=node1 slot=0\nrank 2=node0 slot=0\n")
			var want []string
			for rank, local := range []int{2, 1, 2} {
				if want = append(want, fmt.Sprintf("%d app=%d universe=4 node=%d", rank, min(rank, 1), local)); l.isOpenMPI() {
					want[rank] += fmt.Sprintf(" thread=%d ompi_num_apps=2 wdir=%s", local, c.path(""))
				}
			}
			c.try("run", "--rankfile", "ranks", "-n", "1", mpiwhere, ":", "-n", "2", mpiwhere).expect(0).expectLines(want...)
		})
	}
}

func TestMPICHIsSparedItsSurveyOfTheHost(t *testing.T) {
	needMPI(t, "mpihold")
	needTool(t, "lstopo-no-graphics", "hwloc's tools")
	c := up(t, 1)
	run := c.start("run", "-n", "2", "mpihold", "0").awaitOutput("ready", 1)
	environ, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", c.awaitRunning("1")[1].PID))
	check(t, err)
	c.release()
	run.wait().expect(0)
	_, file, _ := strings.Cut(string(environ), "HWLOC_XMLFILE=")
	file, _, _ = strings.Cut(file, "\x00")
	listCPUs := func(args ...string) string {
		return c.program("lstopo-no-graphics", append(args, "--only", "pu", "--cpuset")...).start().wait().expect(0).stdout
	}
	equal(t, "the CPUs in "+file, listCPUs("--input", file), listCPUs())

	const ask = `echo cmd=get key=PMI_hwloc_xmlfile >&3; read -r _ _ value <&3; echo "$value"`
	c.try("run", "-n", "2", "sh", "-c", ask).expect(0).expectLines("value="+file, "value="+file)
	c.try("run", "-n", "2", "-x", "HWLOC_COMPONENTS=-x86", "sh", "-c", ask).expect(0).expectLines("msg=key_not_found", "msg=key_not_found")
}

// goFacts is what goself prints.
type goFacts struct {
	client.Details
	Name                                          proc.Name
	Node                                          string
	PID, App, Restarts, Size, LocalRank, NodeRank int
	Locality                                      []proc.Locality
}

func (g goFacts) facts() facts {
	return facts{Rank: int(g.Name.Rank), PID: g.PID, App: g.App, Restarts: g.Restarts, Size: g.Size, Node: g.Node,
		LocalRank: g.LocalRank, NodeRank: g.NodeRank, LocalSize: len(g.LocalPeers), Locality: g.Locality}.with(&g.Details)
}

// readFacts turns a line of JSON from each rank into a line of facts, in order of rank.
func readFacts[T any](t *testing.T, output string, convert func(T) facts) string {
	var all []string
	for _, line := range lines(output) {
		var printed T
		check(t, json.Unmarshal([]byte(line), &printed))
		all = append(all, convert(printed).String())
	}
	return strings.Join(slices.Sorted(slices.Values(all)), "\n")
}

func expectKernelAgrees(t *testing.T, f facts, seat proc.Seat) {
	cpus, err := topology.Affinity(f.PID)
	check(t, err)
	equal(t, "CPUs", seat.CPUs, proc.ListOf(cpus))
	dir, err := os.Readlink(fmt.Sprintf("/proc/%d/cwd", f.PID))
	check(t, err)
	equal(t, "working directory", f.Programs[f.App].Dir, dir)
	_, err = os.Stat(f.Scratch)
	check(t, err)
	equal(t, "job's scratch", f.JobScratch, filepath.Dir(f.Scratch))
	equal(t, "top scratch", f.TopScratch, filepath.Dir(f.JobScratch))
}

// expectLocality is for ranks that are bound to a core or not at all.
func expectLocality(t *testing.T, all []facts, seats []proc.Seat) {
	beside := func(a, b proc.Seat, pattern string) bool {
		files, _ := filepath.Glob(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/%s", a.CPUs.Numbers()[0], pattern))
		if len(files) == 0 { // a kernel without NUMA
			return true
		}
		list, err := os.ReadFile(files[0])
		check(t, err)
		return slices.Contains(proc.NumberList(strings.TrimSpace(string(list))).Numbers(), b.CPUs.Numbers()[0])
	}
	for rank, f := range all {
		numaRank := 0
		for peer, got := range f.Locality {
			want := proc.Locality{Node: all[peer].Node == f.Node}
			if a, b := seats[rank], seats[peer]; want.Node && a.Bound() || peer == rank {
				want.Package, want.NUMA = beside(a, b, "topology/core_siblings_list"), beside(a, b, "node*/cpulist")
				want.Core = beside(a, b, "topology/thread_siblings_list")
			}
			equal(t, fmt.Sprintf("locality of %d to %d", rank, peer), got, want)
			if peer < rank && (want.NUMA || want.Node && f.BoundTo == "") {
				numaRank++
			}
		}
		equal(t, "NUMA rank", f.NUMARank, numaRank)
	}
}
