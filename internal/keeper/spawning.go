package keeper

import (
	"os"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/pmix"
	"github.com/muster-hpc/muster/proc"
)

// spawnJob returns once the new job's ranks exist. Its Hosts are still the rank's hints.
func (r *rank) spawnJob(spawn fsm.Spawn) (_ Launching, err error) {
	p := r.part
	defer func() {
		if err != nil && r.asking.Err() == nil { // MPI passes on only a code
			p.output.note(spawn.Spawner.By.Rank, "cannot spawn: "+err.Error())
		}
	}()
	// Open MPI passes on its whole environment, with what holds only for this rank on this node.
	ours := namesOf(pmix.Defaults("", false))
	for i, app := range spawn.Apps {
		spawn.Apps[i].Env = slices.DeleteFunc(app.Env, ours.match)
		if spawn.Hosts[i], err = p.hostsIn(strings.Join(spawn.Hosts[i], ","), min(app.Ranks, proc.MaxRanks)); err != nil {
			return Launching{}, err
		}
	}
	result, err := p.config.Commons.Commit(r.asking, &spawn)
	if err != nil {
		return Launching{}, err
	}
	return p.config.Commons.Spawned(r.asking, fsm.RunID{Job: result.Job})
}

// hostsIn reads a hint such as a,b:2 into the names that ranks take in turn. Those
// that a rank knows its own host by stand for this node, which may share it with others.
func (p *part) hostsIn(hint string, ranks int) ([]string, error) {
	const what = `the hint "host"`
	if strings.TrimSpace(hint) == "" {
		return nil, nil
	}
	hosts, err := alloc.ParseHosts(hint, what)
	if err != nil {
		return nil, fault.Invalid.Errorf("%v", err)
	}
	if i := slices.IndexFunc(hosts.Nodes, func(n alloc.Node) bool { return n.Slots == 0 }); i >= 0 {
		return nil, fault.Invalid.Errorf("%s: give %s a number of ranks, as in HOST:4", what, hosts.Nodes[i].Name)
	}
	here, _ := os.Hostname()
	for i, name := range hosts.Sequence {
		if strings.EqualFold(name, "localhost") || strings.EqualFold(name, here) {
			hosts.Sequence[i] = p.config.Name
		}
	}
	return hosts.Round(ranks), nil
}
