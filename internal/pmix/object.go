package pmix

import (
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// object is what the dynamic loader reads in a program or a library.
type object struct {
	needs   []string // nil if it is static, a script or unreadable
	runPath []string
	// opensDoors is set if it imports a way to run other code.
	opensDoors bool
}

// doors are the starts of the names of such ways in the C library.
var doors = []string{"exec", "fexecve", "posix_spawn", "pidfd_spawn", "system", "popen", "wordexp", "dl", "syscall", "PMIx_"}

type fileVersion struct {
	device, inode     uint64
	modified, changed unix.Timespec
}

// objectCache spares each launch the parsing of its program.
type objectCache struct {
	mu    sync.Mutex
	known map[fileVersion]object
}

const maxCachedObjects = 1024

func (c *objectCache) read(path string) object {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return object{}
	}
	version := fileVersion{stat.Dev, stat.Ino, stat.Mtim, stat.Ctim}
	c.mu.Lock()
	found, ok := c.known[version]
	c.mu.Unlock()
	if ok {
		return found
	}
	found = parseObject(path)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil || len(c.known) >= maxCachedObjects {
		c.known = map[fileVersion]object{}
	}
	c.known[version] = found
	return found
}

func parseObject(path string) (o object) {
	defer func() { // debug/elf may panic on a damaged file
		if recover() != nil {
			o = object{}
		}
	}()
	file, err := elf.Open(path)
	if err != nil {
		return o
	}
	defer file.Close()
	o.needs, _ = file.ImportedLibraries()
	real, _ := filepath.EvalSymlinks(path)
	origin := strings.NewReplacer("$ORIGIN", filepath.Dir(real), "${ORIGIN}", filepath.Dir(real))
	for _, tag := range []elf.DynTag{elf.DT_RPATH, elf.DT_RUNPATH} {
		lists, _ := file.DynString(tag)
		for _, list := range lists {
			o.runPath = append(o.runPath, filepath.SplitList(origin.Replace(list))...)
		}
	}
	if o.opensDoors = slices.ContainsFunc(o.needs, func(name string) bool { return !isLibc(name) }); o.opensDoors {
		return o
	}
	symbols, err := file.DynamicSymbols()
	// A Go program makes system calls without the C library.
	o.opensDoors = err != nil || file.Section(".go.buildinfo") != nil || slices.ContainsFunc(symbols, func(s elf.Symbol) bool {
		return s.Section == elf.SHN_UNDEF && hasPrefix(s.Name, doors...)
	})
	return o
}

func isLibc(name string) bool {
	return hasPrefix(name, "libc.so.", "libm.so.", "libpthread.so.", "librt.so.", "ld-linux")
}

func hasPrefix(name string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
