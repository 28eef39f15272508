package node

import (
	"context"
	"os"
	"time"

	"github.com/muster-hpc/muster/internal/notify"
	"github.com/muster-hpc/muster/internal/spool"
)

const (
	maxLogSize = 4 << 20
	logCheck   = 10 * time.Second
)

// boundLog keeps a node's log file from growing, until ctx ends.
func boundLog(ctx context.Context, path string) {
	for ok := true; ok; ok = notify.Pause(ctx, logCheck, nil) {
		trimLog(path)
	}
}

// trimLog moves the end of a long log to path.1. The file is emptied in place,
// since several processes append to it.
func trimLog(path string) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxLogSize {
		tail, _ := spool.Read(path, info.Size()-maxLogSize, 2*maxLogSize)
		_ = os.WriteFile(path+".1", tail, 0o600) // on a full disk the space matters more
		_ = os.Truncate(path, 0)
	}
}
