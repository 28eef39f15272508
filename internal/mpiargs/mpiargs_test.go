package mpiargs

import (
	"fmt"
	"strings"
	"testing"
)

func parse(line string, mpiexec bool) string {
	parsed, err := Parser{
		Native: func(name string) (bool, bool) {
			takesValue, known := map[string]bool{"host": true, "map-by": true, "oversubscribe": false, "timeout": true, "tag-output": false}[name]
			return known, takesValue
		},
		LookupEnv: func(name string) (string, bool) {
			if name == "SET" {
				return "mine", true
			}
			return "", false
		},
		Mpiexec: mpiexec,
	}.Parse(strings.Fields(line))
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(parsed.Flags, parsed.Programs)
}

func TestParse(t *testing.T) {
	for line, want := range map[string]string{
		"-np 4 a -n 5":                            "[] [{[a -n 5] 4  []}]",
		"-n4 --np=2 -- -a":                        "[] [{[-a] 2  []}]",
		"-H a,b -N 2 -oversubscribe a":            "[--map-by=ppr:2:node --oversubscribe --host=a,b] [{[a] 0  []}]",
		"-f h -ppn 2 -l a":                        "[--hostfile=h --prepend-rank --map-by=ppr:2:node:wrap] [{[a] 0  []}]",
		"-hosts h,i a":                            "[--host=h,i --map-by=seq:wrap] [{[a] 0  []}]",
		"-f h -map-by node a":                     "[--hostfile=h --map-by=node --oversubscribe] [{[a] 0  []}]",
		"-H h -n 1 a : -host i:4 -n 2 b":          "[--host=h:1 --host=i:2 --map-by=seq:wrap] [{[a] 1  []} {[b] 2  []}]",
		"-N 1 -H h -n 1 a : -H i -n 2 b":          "a --host for each program cannot go with another mapping or list of hosts",
		"--mca rmaps_base_oversubscribe 1 a":      "[--oversubscribe=true] [{[a] 0  []}]",
		"-n 1 a : -timeout 1 -n 1 b":              "the flag -timeout is not implemented for one program alone; put it before the first",
		"-map-by node --timeout=3 a":              "[--map-by=node --timeout=3] [{[a] 0  []}]",
		"--oversubscribe=false a":                 "[--oversubscribe=false] [{[a] 0  []}]",
		"--allow-run-as-root --mca btl self a":    "[] [{[a] 0  [OMPI_MCA_btl=self]}]",
		"-x SET -x UNSET -x B=c=d a":              "[] [{[a] 0  [SET=mine B=c=d]}]",
		"-env A 1 -n 1 a : -genv B=2 -n 2 b":      "[] [{[a] 1  [B=2 A=1]} {[b] 2  [B=2]}]",
		"-x A=1 -n 1 a : -env B 2 -wdir d -n 2 b": "[] [{[a] 1  [A=1]} {[b] 2 d [A=1 B=2]}]",
		"cut -d : -f 1 file":                      "[] [{[cut -d : -f 1 file] 0  []}]",
		"-N 2 --map-by core a":                    "[--map-by=ppr:2:node] [{[a] 0  []}]",
		"--map-by slot:PE=4 -N 2 a":               "[--map-by=ppr:2:node:PE=4] [{[a] 0  []}]",
		"-npersocket 2 a":                         "[--map-by=ppr:2:package] [{[a] 0  []}]",
		"-bynode --map-by node a":                 "[--map-by=node --map-by=node] [{[a] 0  []}]",
		"-N 2 --map-by node a":                    "the flags ask for two mappings, --map-by=ppr:2:node and --map-by=node",
		"-l --tag-output a":                       "--tag-output cannot go with -l or --prepend-rank",
		"tr : x":                                  "[] [{[tr : x] 0  []}]",
		"--display-map a":                         "the flag --display-map is not implemented; see `muster run --help`",
		"-nolocal a":                              "the flag -nolocal is not implemented; see `muster run --help`",
		"-n 1 a : -host h -n 1 b":                 "--host after a colon is implemented only if each program names one host; else put it before the first, or use --rankfile",
		"a : -n 1 b":                              "with several programs, each needs its -n",
		"-n 1 a : -n 1":                           "each side of a colon needs a command",
		"-n 0 a":                                  `-n must be at least 1, not "0"`,
		"--mca btl":                               "the flag --mca needs a value",
		"-l=1 a":                                  "the flag -l takes no value",
		"-genv A":                                 "-genv needs a name and a value",
		"-x =1 a":                                 "-x needs the name of a variable",
	} {
		if got := parse(line, false); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestMpiexecSplitsAtAnyColon(t *testing.T) {
	if got, want := parse("a : -n 3 b : c", true), "[] [{[a] 1  []} {[b] 3  []} {[c] 1  []}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLauncherParametersAreRefused(t *testing.T) {
	if got := parse("--mca plm_rsh_agent rsh a", false); !strings.HasPrefix(got, "--mca plm_rsh_agent is not implemented") {
		t.Error(got)
	}
}

func TestPRRTEParametersAreDefaults(t *testing.T) {
	const mapping, binding = "--prtemca rmaps_default_mapping_policy ", "--prtemca hwloc_default_binding_policy "
	for line, want := range map[string]string{
		mapping + ":oversubscribe -N 2 a":                   "[--oversubscribe --map-by=ppr:2:node] ",
		mapping + "node a":                                  "[--map-by=node] ",
		"--map-by slot " + mapping + "node:oversubscribe a": "[--oversubscribe --map-by=slot] ",
		"-l " + binding + "core a":                          "[--bind-to=core --prepend-rank] ",
		"--prtemca plm_ssh_agent rsh a":                     "--prtemca plm_ssh_agent is not implemented",
	} {
		if got := parse(line, false); !strings.HasPrefix(got, want) {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}
