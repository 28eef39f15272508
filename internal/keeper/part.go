package keeper

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/internal/pmi"
	"github.com/muster-hpc/muster/proc"
)

// linger is how long what the ranks left behind, such as a filter on their
// output, has to end by itself.
const linger = 500 * time.Millisecond

// part is this node's share of one run.
type part struct {
	config      *Config
	id          fsm.RunID
	journal     *journal
	lease       *lease
	exchange    *exchange
	noticeboard noticeboard
	roll        roll
	output      *output
	input       *input
	// stopping ends when the part is told to stop.
	stopping context.Context
	tellStop context.CancelFunc
	launch   Launching           // set once, by prepare
	local    map[proc.Rank]*rank // likewise
	seats    proc.Seats          // set before any rank starts
	hwloc    string              // likewise: the libhwloc that all the programs link, if they do

	servers *servers
	// admitted is closed once server and sharedMemory, which a part may lack, are settled.
	admitted     chan struct{}
	server       *server
	sharedMemory string
	connected    atomic.Bool   // a rank has, to the server
	marked       atomic.Bool   // see markSegments
	allStarted   chan struct{} // closed as started is set
	firstLoss    chan struct{} // closed as lost is first set

	mu        sync.Mutex
	grace     time.Duration
	ranks     []*rank // those started so far
	started   bool    // no more will be
	signals   []fsm.Signal
	signalled int
	lost      []proc.Rank // the job's losses that it has heard of
}

func newPart(config *Config, id fsm.RunID, journal *journal, lease *lease, servers *servers) *part {
	p := &part{
		config: config, id: id, journal: journal, lease: lease, input: newInput(), servers: servers,
		admitted: make(chan struct{}), allStarted: make(chan struct{}), firstLoss: make(chan struct{}),
	}
	p.stopping, p.tellStop = context.WithCancel(context.Background())
	p.exchange = &exchange{announce: func(cards []fsm.Card) { p.report(fsm.News{Fenced: &fsm.Fenced{Cards: cards}}) }}
	p.output = newOutput(config.Spool.RunFile(id), func(err error) {
		p.fail(fsm.StatusMuster, "node %s cannot store the output: %v", config.Name, err)
	})
	return p
}

func (p *part) report(news fsm.News) {
	news.Run = p.id
	p.journal.add(news)
}

func (p *part) fail(status int, format string, args ...any) {
	p.report(fsm.News{Failure: &fsm.Failure{Status: status, Reason: fmt.Sprintf(format, args...)}})
}

// obey is called with the keeper's lock, as are prepare and stop.
func (p *part) obey(order PartOrder) Need {
	if order.Stop && p.stopping.Err() == nil {
		p.stop(true)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.signals = order.Signals
	p.deliverSignals()
	p.hearLosses(order.Lost)
	return Need{Run: p.id, Launch: p.launch.Spec == nil, Release: p.exchange.behind(order.Fences)}
}

// prepare reports whether the part is new, and must now be run.
func (p *part) prepare(l Launching, nodeTimeout time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.launch.Spec != nil {
		return false
	}
	p.launch, p.grace = l, l.Spec.Grace
	numbers := l.Map.Ranks(l.Node)
	p.local = make(map[proc.Rank]*rank, len(numbers))
	for _, number := range numbers {
		p.local[number] = newRank(p, number)
	}
	p.exchange.open(numbers)
	if spawner := l.Spec.Spawner; spawner != nil {
		p.exchange.learn(spawner.Cards)
	}
	p.input.patience = max(nodeTimeout, 4*Hold)
	return true
}

// stop ends the part's processes: by SIGTERM first if gently, else at once.
func (p *part) stop(gently bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !gently {
		p.grace = 0
	}
	p.tellStop()
	for _, r := range p.ranks {
		r.process.Terminate(p.grace)
	}
}

// deliverSignals holds signals back until every rank is there to get them.
func (p *part) deliverSignals() {
	for ; p.started && p.signalled < len(p.signals); p.signalled++ {
		signal := p.signals[p.signalled]
		for _, r := range p.ranks {
			if signal.To.Rank == proc.RankWildcard || signal.To.Rank == r.number {
				r.process.Signal(syscall.Signal(signal.Number))
			}
		}
	}
}

// kvsName differs for each attempt, since MPICH names shared memory after it.
func (p *part) kvsName() string {
	return fmt.Sprintf("muster-%s-%d-%d", p.config.Cluster, p.id.Job, p.id.Attempt)
}

func (p *part) run() {
	scratch := p.config.scratchOf(p.id)
	job := pmi.Job{
		KVSName:  p.kvsName(),
		Size:     p.launch.Map.Size(),
		Universe: p.launch.Universe,
		Mapping:  pmi.Mapping(p.launch.Map),
	}
	var running sync.WaitGroup
	if err := p.startRanks(job, scratch, &running); err != nil && p.stopping.Err() == nil {
		p.report(fsm.News{Failure: &fsm.Failure{Status: startStatus(err), Reason: fmt.Sprintf("%v (on %s)", err, p.config.Name), AtStart: true}})
	}
	p.noteStarted()
	running.Wait()
	p.unseat()
	p.endLeftovers()
	p.input.close()
	size := p.output.close()
	p.tellStop() // which ends what is still being asked for the ranks
	// Freeing a disk's blocks is slow, and nobody need wait for it.
	if aside := scratch + ".ended"; os.Rename(scratch, aside) == nil {
		scratch = aside
	}
	p.removeTemporary(p.sharedMemory)
	p.removeSegments()
	p.report(fsm.News{Finished: &fsm.Finished{Output: size}})
	p.dismiss()
	p.removeTemporary(scratch)
}

func (p *part) removeTemporary(dir string) {
	if err := disk.RemoveTree(dir); err != nil {
		p.config.Log.Warn("remove a job's temporary directory", "error", err)
	}
}

func (c *Config) scratchOf(run fsm.RunID) string {
	return run.Scratch(c.Scratch)
}

func (p *part) makeScratch(scratch string, numbers []proc.Rank) error {
	if p.role() != nil {
		numbers = []proc.Rank{p.launch.Spec.Spawner.By.Rank}
	}
	err := os.MkdirAll(scratch, 0o700)
	for i := 0; err == nil && i < len(numbers); i++ {
		err = os.Mkdir(proc.Scratch(scratch, numbers[i]), 0o700)
	}
	return err
}

func (p *part) startRanks(job pmi.Job, scratch string, running *sync.WaitGroup) error {
	numbers := p.launch.Map.Ranks(p.launch.Node)
	if err := cmp.Or(p.makeScratch(scratch, numbers), p.seat(numbers)); err != nil {
		return err
	}
	if p.role() != nil {
		close(p.admitted)
		return p.startRank(p.local[0], job, append(p.standInEnv(scratch), pmi.Env(pmiFD, 0, 1, 0, 1)...), running)
	}
	env := jobEnv(p.launch.Spec.Env, p.config.Env, p.config.runVariables(p.id, p.launch.Spec.Parent, job.Size, scratch)...)
	if p.launch.Spec.Spawner != nil {
		env = append(env, pmi.SpawnedEnv)
	}
	env, forPMIx, err := p.admit(env, numbers)
	if err != nil {
		return err
	}
	for local, number := range numbers {
		r := p.local[number]
		own := append(pmi.Env(pmiFD, number, job.Size, local, len(numbers)),
			"MUSTER_RANK="+strconv.Itoa(int(number)), "MUSTER_LOCAL_RANK="+strconv.Itoa(local))
		if err := p.startRank(r, job, append(overlay(env, forPMIx[local]...), own...), running); err != nil {
			return err
		}
	}
	return nil
}

func (p *part) startRank(r *rank, job pmi.Job, env []string, running *sync.WaitGroup) error {
	err := r.start(job, env)
	if err == nil {
		p.adopt(r)
		running.Go(r.await)
	}
	return err
}

// spawn starts a process once the lease allows it.
func spawn(ctx context.Context, l *lease, spec child.Spec) (child.Process, error) {
	for {
		if err := l.await(ctx); err != nil {
			return nil, err
		}
		if process, err := l.config.Starter.Start(spec); !errors.Is(err, child.ErrPaused) {
			return process, err
		}
	}
}

func (p *part) adopt(r *rank) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ranks = append(p.ranks, r)
	if p.stopping.Err() != nil {
		r.process.Terminate(p.grace)
	}
}

func (p *part) noteStarted() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.started = true
	close(p.allStarted)
	p.deliverSignals()
	var pids []int32
	for _, r := range p.ranks {
		pids = append(pids, int32(r.process.PID()))
	}
	if pids != nil {
		p.report(fsm.News{Started: &fsm.Started{PIDs: pids, Seats: p.seats}})
	}
	if p.launch.Spec.Spawner != nil { // which waits for that
		p.journal.flush()
	}
}

func (p *part) endLeftovers() {
	impatient := time.AfterFunc(linger, func() { p.stop(true) })
	defer impatient.Stop()
	for _, r := range p.ranks {
		<-r.process.Gone()
		r.close()
	}
}
