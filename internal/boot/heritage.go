package boot

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/store"
)

const fromCheckpoint = "the checkpoint"

// heritage is the most advanced copy of the state that has been found so far.
type heritage struct {
	state  *fsm.State
	source string
	// damage is set if the checkpoint held entries that no copy has.
	damage error
}

func (h *heritage) offer(state *fsm.State, source string) {
	if state.Index > 0 && store.Later(state, h.state) {
		h.state, h.source = state, source
	}
}

// gather looks at the checkpoint, at what an unfinished recovery rescued, and at every Raft
// log of the epoch that this host can read. What cannot be read matters only if nothing can.
func (h *heritage) gather(dir clusterdir.Dir, epoch uint64, checkpoint string, note func(string)) error {
	var errs []error
	consider := func(source string, state *fsm.State, err error) {
		if state != nil {
			h.offer(state, source)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", source, err))
		}
	}
	if checkpoint != "" {
		state, err := store.LoadCheckpoint(checkpoint)
		consider(fromCheckpoint, state, err)
	}
	if state, err := loadSnapshot(dir.RescuedFile(epoch)); !errors.Is(err, fs.ErrNotExist) {
		consider("the copy rescued from a daemon", state, err)
	}
	entries, _ := os.ReadDir(dir.Path("nodes"))
	for _, entry := range entries {
		for _, log := range dir.Node(entry.Name()).FindLogs(epoch, store.HasLog) {
			state, err := store.SalvageLog(log)
			consider("the log of "+entry.Name(), state, err)
		}
	}
	err := errors.Join(errs...)
	switch {
	case errors.Is(err, fsm.ErrNewerFormat): // the rest may be older than it
		return err
	case h.state == nil:
		return errors.Join(errors.New("no copy of the cluster's state can be read"), err)
	case err != nil:
		for _, err := range errs {
			note("passed over " + err.Error())
		}
	}
	if damage, ok := errors.AsType[*store.CheckpointDamage](err); ok && h.state.Index < damage.Written {
		h.damage = damage
	}
	return nil
}

func loadSnapshot(path string) (*fsm.State, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return fsm.Load(bufio.NewReader(file))
}
