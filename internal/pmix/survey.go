package pmix

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/muster-hpc/muster/internal/child"
)

const (
	soname      = "libpmix.so.2"
	hwlocSoname = "libhwloc.so.15"
	// LibraryVariable lets a job name its libpmix, or say "none".
	LibraryVariable = "MUSTER_PMIX"
)

var systemDirs = []string{
	"/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib", "/usr/lib64/openmpi/lib",
}

// Need says whether a program speaks PMIx.
type Need uint8

// The needs, from least to greatest.
const (
	Never  Need = iota // it links MPICH, or can run no code but its own
	Maybe              // it is a script, or may start or load something else
	Surely             // it links Open MPI or libpmix
)

// Verdict is what a program needs.
type Verdict struct {
	Need Need
	// Library is the libpmix that suits it best, or empty if there is none.
	Library string
	// Hwloc is the libhwloc that a program which links MPICH also links, if any.
	Hwloc string
}

// Surveyor tells from a program's file whether it is worth a server. The zero Surveyor is ready.
type Surveyor struct{ objects objectCache }

// Survey judges the program that spec would start.
func (s *Surveyor) Survey(spec child.Spec) Verdict {
	path := spec.Locate(spec.Argv[0])
	if path == "" {
		return Verdict{Need: Maybe} // it will fail to start, with a better message than ours
	}
	program, userDirs := s.objects.read(path), filepath.SplitList(spec.Getenv("LD_LIBRARY_PATH"))
	links := linkage{objects: &s.objects, userDirs: userDirs, seen: map[string]bool{}}
	links.follow(program, nil)
	verdict := Verdict{Need: Maybe}
	switch {
	case links.needsPMIx:
		verdict.Need = Surely
	case links.hasMPICH:
		return Verdict{Need: Never, Hwloc: links.hwloc}
	case program.needs != nil && !program.opensDoors && spec.Getenv("LD_PRELOAD") == "":
		return Verdict{Need: Never}
	}
	switch chosen := spec.Getenv(LibraryVariable); chosen {
	case "none":
	case "":
		// The MPI that a script will load is most likely its interpreter's, or the one on the PATH.
		dirs := slices.Concat(links.mpiDirs, userDirs, libBeside(path), libBeside(spec.Locate("ompi_info")), systemDirs)
		verdict.Library = cmp.Or(links.libpmix, findIn(dirs, soname))
	default:
		verdict.Library = chosen
	}
	if real, err := filepath.EvalSymlinks(verdict.Library); err == nil && verdict.Library != "" { // one server serves all its names
		verdict.Library = real
	}
	return verdict
}

// SystemHwloc returns the path of the system's libhwloc, or "".
func SystemHwloc() string { return findIn(systemDirs, hwlocSoname) }

func libBeside(program string) []string {
	if program == "" {
		return nil
	}
	return []string{filepath.Join(program, "..", "..", "lib")}
}

func findIn(dirs []string, name string) string {
	for _, dir := range dirs {
		if path := filepath.Join(dir, name); filepath.IsAbs(path) {
			if _, err := os.Stat(path); err == nil {
				return path
			}
		}
	}
	return ""
}

// linkage gathers what a program's libraries, and theirs, say about its MPI.
type linkage struct {
	objects  *objectCache
	userDirs []string
	seen     map[string]bool

	needsPMIx, hasMPICH bool
	libpmix, hwloc      string
	mpiDirs             []string
}

func (l *linkage) follow(o object, inherited []string) {
	runPath := slices.Concat(o.runPath, inherited)
	for _, name := range o.needs {
		if l.seen[name] || isLibc(name) {
			continue
		}
		l.seen[name] = true
		path := findIn(slices.Concat(runPath, l.userDirs, systemDirs), name)
		switch {
		case name == soname:
			l.needsPMIx, l.libpmix = true, path
			continue
		case name == hwlocSoname:
			l.hwloc = path
		case hasPrefix(name, "libmpi.so.40", "libopen-pal.so."):
			l.needsPMIx, l.mpiDirs = true, append(l.mpiDirs, filepath.Dir(path))
		case hasPrefix(name, "libmpich.so.", "libmpi.so.12"):
			l.hasMPICH = path != "" // one that cannot be read may have been built for PMIx
		}
		l.follow(l.objects.read(path), runPath)
	}
}
