package api

import (
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// The calls made on behalf of ranks. Those that wait answer nil if they have nothing yet.
const (
	AwaitKey     transport.Method[string, *fsm.Item]              = "awaitkey"
	AwaitRun     transport.Method[fsm.RunID, *keeper.Launching]   = "awaitrun"
	AwaitSpawned transport.Method[fsm.RunID, *keeper.Launching]   = "awaitspawned"
	AwaitMeeting transport.Method[keeper.Meeting, *pmix.Gathered] = "awaitmeeting"
	AwaitLoss    transport.Method[LossQuery, *[]proc.Rank]        = "awaitloss"
	Export       transport.Method[keeper.Exporting, []byte]       = "export"
)

// LossQuery asks for the ranks that a run has lost, after the first Seen.
type LossQuery struct {
	Run  fsm.RunID
	Seen int
}
