package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// library is an MPI that the tests run on.
type library struct {
	name string
	// Debian's have their tools on the PATH, with a suffix. The others are in the
	// directory of their name under $MUSTER_TEST_MPI.
	suffix string
}

var (
	mpich4    = library{"mpich4", ".mpich"}
	mpich5    = library{name: "mpich5"}
	openMPI4  = library{"openmpi4", ".openmpi"}
	openMPI5  = library{name: "openmpi5"}
	libraries = []library{mpich4, mpich5, openMPI4, openMPI5}
)

func (l library) isOpenMPI() bool { return strings.HasPrefix(l.name, "openmpi") }

// tool returns the command for one of the library's programs, such as mpicc.
func (l library) tool(t testing.TB, name string) string {
	t.Helper()
	if l.suffix != "" {
		needTool(t, name+l.suffix, l.name)
		return name + l.suffix
	}
	root := os.Getenv("MUSTER_TEST_MPI")
	if root == "" {
		skips.skip(t, "conda-forge's MPI libraries in $MUSTER_TEST_MPI (see .ci/run)")
	}
	return filepath.Join(root, l.name, "bin", name)
}

// build compiles testdata/NAME.c, and returns the name by which ranks can run it.
func (l library) build(t testing.TB, name string) string {
	t.Helper()
	program := name + "-" + l.name
	argv := []string{"env", "OMPI_CC=cc", "MPICH_CC=cc", l.tool(t, "mpicc"), "-O2", "-o", executable(program), "testdata/" + name + ".c"}
	if l.suffix == "" {
		argv = append(argv, "-Wl,-rpath,"+filepath.Join(l.tool(t, "mpicc"), "..", "..", "lib"))
	}
	compile(t, program, argv...)
	return program
}

// onEach runs a test with each library's build of a program, on three nodes.
func onEach(t *testing.T, libraries []library, name string, test func(c *cluster, program string)) {
	for _, l := range libraries {
		t.Run(l.name, func(t *testing.T) {
			program := l.build(t, name)
			test(up(t, 3), program)
		})
	}
}
