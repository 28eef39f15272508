package node

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/pmi"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/transport"
)

// PMIxCommand is the argument with which a keeper runs this executable as a PMIx server.
const PMIxCommand = "pmix-server"

// RunPMIx makes this process a PMIx server of the keeper that started it.
func RunPMIx() error {
	// A scheduler signals every process at the end of a job's time, and ranks still have their grace.
	signal.Ignore(syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE, syscall.SIGUSR1, syscall.SIGUSR2)
	var mux transport.Mux
	pmix.Handle(&mux)
	link, err := openLink(linkFD, &mux)
	if err != nil {
		return fmt.Errorf("only a keeper can start a PMIx server: %w", err)
	}
	<-link.Done()
	return nil
}

// sharedMemory returns the start of the paths of a node's directories in memory.
func sharedMemory(owner string) string { return "/dev/shm/muster-" + owner + "@" }

func removeSharedMemory(owner string) (err error) {
	dir, prefix := filepath.Split(sharedMemory(owner))
	entries, _ := os.ReadDir(dir) // a host need not have one
	for _, entry := range entries {
		suffix, ours := strings.CutPrefix(entry.Name(), prefix)
		if !ours {
			continue
		}
		if info, statErr := entry.Info(); statErr == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() {
			if !entry.IsDir() {
				pmi.RemoveSegments(suffix)
			}
			err = errors.Join(err, disk.RemoveTree(dir+entry.Name()))
		}
	}
	return err
}
