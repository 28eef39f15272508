package keeper

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
)

// admit gives the part a PMIx server if its programs may want one. It returns
// the job's environment with what that adds, and the variables of each rank.
func (p *part) admit(env []string, numbers []proc.Rank) (_ []string, own [][]string, err error) {
	defer close(p.admitted)
	own = make([][]string, len(numbers))
	verdict := p.survey(env)
	if p.hwloc = verdict.Hwloc; verdict.Need == pmix.Never {
		return overlay(env, p.hardwareEnv()...), own, nil
	}
	if verdict.Library == "" {
		err = errors.New("none was found")
	} else if p.server, err = p.servers.acquire(p.stopping, verdict.Library); err != nil {
		p.config.Log.Warn("start a PMIx server", "error", err)
	}
	switch {
	case err != nil && verdict.Need == pmix.Surely:
		return nil, nil, fmt.Errorf("the program needs PMIx, and there is no usable libpmix: %w; set %s to the path of one", err, pmix.LibraryVariable)
	case err != nil && p.launch.Map.Size() > 1:
		return overlay(env, pmix.Tripwire...), own, nil
	case err != nil:
		return env, own, nil
	}
	go p.watchServer()
	if err := p.server.join(p); err != nil {
		return nil, nil, err
	}
	ids := make([]fsm.RankID, len(numbers))
	for local, number := range numbers {
		ids[local] = fsm.RankID{Run: p.id, Rank: number}
	}
	if own, err = pmix.Admit.Call(p.stopping, p.server.conn, ids); err != nil {
		return nil, nil, err
	}
	node := p.launch.Nodes[slices.IndexFunc(p.launch.Nodes, func(n pmix.Node) bool { return n.Vpid == p.launch.Node })]
	for local, number := range numbers {
		own[local] = append(own[local], pmix.RankEnv(p.launch.Spec, number, local, len(numbers), node.NodeRank+local)...)
	}
	if p.config.SharedMemory != "" {
		p.sharedMemory, _ = os.MkdirTemp(filepath.Split(p.config.SharedMemory)) // scratch will do instead
	}
	defaults := pmix.Defaults(cmp.Or(p.sharedMemory, p.config.scratchOf(p.id)), len(numbers) > runtime.NumCPU())
	env = overlay(env, pmix.JobEnv(p.launch.Spec, p.launch.Map.Size(), p.launch.Universe)...)
	if p.launch.Spec.OnRankFailure != fsm.Abort {
		defaults = append(defaults, pmix.Tolerant...)
	}
	return overlay(defaults, env...), own, nil
}

// survey judges all the job's programs, so that every node comes to the same library.
func (p *part) survey(env []string) (greatest pmix.Verdict) {
	spec := p.launch.Spec
	var hwlocs []string
	for _, app := range spec.Apps {
		verdict := p.servers.surveyor.Survey(p.command(&app, env))
		if verdict.Need > greatest.Need || verdict.Need == greatest.Need && greatest.Library == "" {
			greatest = verdict
		}
		hwlocs = append(hwlocs, verdict.Hwloc)
	}
	if len(slices.Compact(hwlocs)) > 1 {
		greatest.Hwloc = ""
	}
	if spec.Spawner != nil && spec.Spawner.Library != "" { // ranks on one node can connect only through one server
		greatest.Library = spec.Spawner.Library
	}
	return greatest
}

func (p *part) watchServer() {
	select {
	case <-p.server.conn.Done():
		if p.stopping.Err() == nil {
			p.fail(fsm.StatusMuster, "the PMIx server on %s died", p.config.Name)
		}
	case <-p.stopping.Done():
	}
}

// dismiss undoes admit, once the ranks are gone and the part has been told to stop.
func (p *part) dismiss() {
	if p.server == nil {
		return
	}
	spoiled := false
	for _, r := range p.ranks {
		spoiled = spoiled || r.inMPI.Load() && r.usesPMIx.Load()
	}
	p.server.leave(p)
	p.servers.release(p.server, spoiled)
}

// connect notes that the rank has begun to use PMIx. For the part's first, it
// waits until all have been started, and describes them.
func (r *rank) connect() (peers []pmix.Peer) {
	r.usesPMIx.Store(true)
	r.Init()
	p := r.part
	if p.connected.Swap(true) {
		return nil
	}
	<-p.allStarted
	if len(p.ranks) < len(p.local) { // the job is failing
		return nil
	}
	for local, peer := range p.ranks {
		peers = append(peers, pmix.Peer{
			Rank: peer.number, App: p.launch.Spec.AppOf(peer.number), PID: peer.process.PID(),
			Seat: peer.seat, NUMARank: p.seats.NUMARank(local), PackageRank: p.seats.PackageRank(local),
		})
	}
	return peers
}
