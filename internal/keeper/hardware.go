package keeper

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/transport"
)

// hardware keeps hwloc's description of the host. Without one, each of MPICH's
// ranks surveys the host for itself, which is much of the cost of MPI_Init.
type hardware struct {
	mu    sync.Mutex
	files map[string]string // by the libhwloc that wrote them; empty if it could not
}

// hardwareFile returns the description that a libhwloc gives, or "" if the ranks must do without.
func (p *part) hardwareFile(library string) string {
	tuned := patterns{"HWLOC_*"}.match
	spec, h := p.launch.Spec, &p.servers.hardware
	if library == "" || len(p.local) < 2 || slices.ContainsFunc(spec.Env, tuned) ||
		slices.ContainsFunc(spec.Apps, func(app fsm.App) bool { return slices.ContainsFunc(app.Env, tuned) }) {
		return ""
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	file, tried := h.files[library]
	if _, err := os.Stat(file); tried && (file == "" || err == nil) { // temporary files may be swept
		return file
	}
	file = filepath.Join(p.config.Scratch, fmt.Sprintf("hwloc%.8x.xml", sha256.Sum256([]byte(library))))
	if err := p.saveHardware(pmix.Hardware{Library: library, File: file}); p.stopping.Err() != nil {
		return ""
	} else if err != nil {
		p.config.Log.Warn("describe the hardware for MPICH", "library", library, "error", err)
		file = ""
	}
	h.files[library] = file
	return file
}

// saveHardware uses a server's process, so that no C runs in the keeper.
func (p *part) saveHardware(h pmix.Hardware) error {
	const patience = 10 * time.Second // a broken device can hang the survey
	s := &server{config: p.config}
	link, err := s.startProcess(p.stopping, p.lease)
	if err != nil {
		return err
	}
	conn := transport.NewConn(link, new(transport.Mux), 0)
	ctx, cancel := context.WithTimeout(p.stopping, patience)
	defer cancel()
	_, err = pmix.SaveHardware.Call(ctx, conn, h)
	_ = conn.Close()
	s.process.Terminate(0)
	return err
}

// hardwareEnv serves every MPICH, but only where all the programs are known to read with the same libhwloc.
func (p *part) hardwareEnv() []string {
	if file := p.hardwareFile(p.hwloc); file != "" {
		return []string{"HWLOC_XMLFILE=" + file, "HWLOC_THISSYSTEM=1"}
	}
	return nil
}

// HardwareFile answers later MPICHs, which ask, and can read what any libhwloc 2 writes.
func (r *rank) HardwareFile() string {
	return r.part.hardwareFile(cmp.Or(r.part.hwloc, pmix.SystemHwloc()))
}
