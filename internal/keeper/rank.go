package keeper

import (
	"context"
	"errors"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/pmi"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/proc"
)

// pmiFD is the PMI socket's number in a rank.
const pmiFD = 3

// rank is one process of a part, and its side of PMI.
type rank struct {
	part     *part
	number   proc.Rank
	process  child.Process
	seat     proc.Seat
	unbind   func()
	stdout   *capture
	stderr   *capture
	pmi      *os.File
	inMPI    atomic.Bool // between init and finalize
	exited   atomic.Bool
	usesPMIx atomic.Bool
	inits    atomic.Int32                // a script may run several MPI programs in turn
	aborted  atomic.Pointer[fsm.Failure] // unless the part was stopping already
	// asking ends when nobody is left to take the answer to what the rank has asked.
	asking     context.Context
	stopAsking context.CancelFunc
	served     chan struct{} // closed once no more is read from pmi
}

func newRank(p *part, number proc.Rank) *rank {
	r := &rank{part: p, number: number, served: make(chan struct{})}
	r.asking, r.stopAsking = context.WithCancel(p.stopping)
	return r
}

func (r *rank) start(job pmi.Job, env []string) error {
	p, spec := r.part, r.part.launch.Spec
	var files descriptors
	defer files.closeChildEnds()
	var stdin *os.File
	if spec.Stdin != nil && *spec.Stdin == r.number {
		stdin = files.pipeToChild()
	} else {
		files.null()
	}
	stdout, stderr, socket := files.pipeFromChild(), files.pipeFromChild(), files.socket()
	app, err := spec.AppOf(r.number), files.err
	if err == nil {
		err = r.spawn(&spec.Apps[app], env, files.child)
	}
	if err != nil {
		files.closeOwnEnds()
		return err
	}
	if stdin != nil {
		p.input.open(stdin, func(note string) { p.output.note(r.number, note) })
	}
	r.stdout = startCapture(stdout, func(record []byte) { p.output.append(r.number, spool.Stdout, record) })
	r.stderr = startCapture(stderr, func(record []byte) { p.output.append(r.number, spool.Stderr, record) })
	r.pmi = socket
	go func() {
		defer close(r.served)
		if err := pmi.Serve(quickSocket(socket), job, app, r); errors.Is(err, pmi.ErrProtocol) {
			p.fail(fsm.StatusMuster, "rank %d on %s: %v", r.number, p.config.Name, err)
		}
	}()
	return nil
}

// await reports the rank's exit.
func (r *rank) await() {
	<-r.process.Exited()
	r.unbind()
	p, exit := r.part, r.process.Exit()
	exited := &fsm.Exited{Rank: r.number, Code: uint8(exit.Code), Stopped: p.stopping.Err() != nil}
	if exit.Signal != 0 {
		exited.Signal = unix.SignalName(exit.Signal)
	}
	r.hearOut()
	if abort := r.aborted.Load(); abort != nil { // whatever then ended the process
		exited = &fsm.Exited{Rank: r.number, Code: uint8(abort.Status)}
	} else {
		r.yieldBlame(exit.Code)
	}
	if exit.Code == 0 && r.inMPI.Load() && p.launch.Map.Size() > 1 { // its peers would wait for ever
		p.fail(fsm.StatusFailed, "rank %d on %s exited without calling MPI_Finalize", r.number, p.config.Name)
	}
	p.exchange.exit(r.number, func(fences int) {
		exited.Fences = fences
		p.report(fsm.News{Exited: exited})
	})
	r.exited.Store(true)
	p.noticeboard.changed.Raise()
	p.callRoll(r)
}

// close is called once nothing that the rank started is left to write.
func (r *rank) close() {
	r.stdout.finish()
	r.stderr.finish()
	_ = r.pmi.Close()
}

func (r *rank) Init() {
	if !r.usesPMIx.Load() {
		r.part.markSegments()
	}
	r.inits.Add(1)
	r.part.callRoll(r)
	if r.inMPI.Store(true); r.part.role() != nil { // it would be a world of one
		r.part.fail(fsm.StatusFailed, "a respawned rank cannot rejoin its MPI world")
	}
	r.failIfDeaf()
}

func (r *rank) Finalize()                     { r.inMPI.Store(false) }
func (r *rank) Get(key string) (string, bool) { return r.part.exchange.get(key) }
func (r *rank) Put(key, value string) error   { return r.part.exchange.put(r.number, key, value) }
func (r *rank) Fence() error                  { return r.part.exchange.fence(r.asking, r.number, 0) }
