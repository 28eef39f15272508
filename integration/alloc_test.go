package integration

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"
)

type allocated struct {
	Name  string
	Slots int
}

// eachCase runs the cases of a table that a package's own tests use too.
func eachCase[T any](t *testing.T, path string, run func(*cluster, T)) {
	t.Helper()
	text, err := os.ReadFile("../internal/" + path)
	check(t, err)
	c, names := newCluster(t), parse[[]struct{ Name string }](t, string(text))
	for i, tc := range parse[[]T](t, string(text)) {
		t.Run(names[i].Name, func(t *testing.T) {
			within := *c
			within.t = t
			run(&within, tc)
		})
	}
}

// answer returns what a command printed as JSON, or nothing if it must refuse.
func answer[T any](cmd *command, refused bool) (items []T) {
	t := cmd.cluster.t
	t.Helper()
	if refused {
		cmd.start().wait().expect(125, "muster: ").expectLines()
		return nil
	}
	return parse[[]T](t, cmd.start().wait().expect(0).stdout)
}

func TestAllocationCases(t *testing.T) {
	t.Parallel()
	eachCase(t, "alloc/testdata/allocation.json", func(c *cluster, tc struct {
		Hostfile, Hosts string
		Env, Files      map[string]string
		Want            []allocated
		Error           bool
	},
	) {
		cmd := c.command("alloc", "--json")
		for name, text := range tc.Files {
			c.write(name, text)
			c.t.Cleanup(func() { check(c.t, os.Remove(c.path(name))) })
		}
		for name, value := range tc.Env {
			cmd.withEnv(name + "=" + strings.TrimPrefix(value, "@"))
		}
		if tc.Hostfile != "" {
			cmd.Args = append(cmd.Args, "--hostfile", tc.Hostfile)
		}
		if tc.Hosts != "" {
			cmd.Args = append(cmd.Args, "--host", tc.Hosts)
		}
		equal(c.t, "the nodes", fmt.Sprint(answer[allocated](cmd, tc.Error)), fmt.Sprint(tc.Want))
	})
}

func TestHostlistCases(t *testing.T) {
	t.Parallel()
	eachCase(t, "alloc/testdata/hostlist.json", func(c *cluster, tc struct {
		Expr  string
		Want  []string
		Error bool
	},
	) {
		want := map[string]int{}
		for _, name := range tc.Want {
			want[name]++
		}
		got := map[string]int{}
		for _, n := range answer[allocated](c.command("alloc", "--json", "--host", tc.Expr), tc.Error) {
			got[n.Name] = n.Slots
		}
		equal(c.t, "the slots", fmt.Sprint(got), fmt.Sprint(want))
	})
}

func TestMappingCases(t *testing.T) {
	t.Parallel()
	eachCase(t, "place/testdata/mapping.json", func(c *cluster, tc struct {
		Nodes                []allocated
		N                    int
		MapBy                string `json:"map_by"`
		Oversubscribe, Error bool
		Want                 [][2]any
	},
	) {
		var hostfile string
		for _, n := range tc.Nodes {
			hostfile += fmt.Sprintf("%s:%d\n", n.Name, n.Slots)
		}
		c.write("hosts", hostfile)
		cmd := c.command("run", "--dry-run", "--json", "--hostfile", "hosts", "--map-by", tc.MapBy, "--oversubscribe="+strconv.FormatBool(tc.Oversubscribe))
		if tc.N > 0 {
			cmd.Args = append(cmd.Args, "-n", strconv.Itoa(tc.N))
		}
		var got [][2]any
		for _, r := range answer[rank](cmd, tc.Error) {
			got = append(got, [2]any{r.Node, r.LocalRank})
		}
		equal(c.t, "the ranks", fmt.Sprint(got), fmt.Sprint(tc.Want))
	})
}

func TestHostfilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	for _, text := range []string{
		"ash slots=2\nbirch slots=3\n",
		"\ufeffash slots=2\r\n\r\nbirch slots=3",
		"ash slots=2\rbirch slots=3\r",
		"  ash\tSLOTS = 2  # the big one\nbirch:1\nBIRCH:2\n",
	} {
		c.write("hosts", text)
		equal(t, strconv.Quote(text), fmt.Sprint(decode[[]allocated](c, "alloc", "--hostfile", "hosts")), "[{ash 2} {birch 3}]")
	}
	c.write("hosts", "ash\nbirch slots=many\n")
	c.try("alloc", "--hostfile", "hosts").expect(125, "hosts", "2", "many")
	c.try("alloc", "--host", "n[1-1000000000]").expect(125, "--host").expectWithin(5 * time.Second)
}
