package keeper

import (
	"cmp"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
)

// spawn starts the rank's process, where and as its program says.
func (r *rank) spawn(app *fsm.App, env []string, files []uintptr) error {
	p := r.part
	// Nodes that share a host begin at different cores.
	where, _ := p.launch.Map.Locate(r.number)
	cpus, release, err := p.config.Binder.Take(p.launch.Spec.Binding, int(r.number)-where.LocalRank)
	if err != nil {
		return err
	}
	spec := child.Spec{Argv: app.Argv, Env: override(env, app.Env), Dir: cmp.Or(app.Dir, p.launch.Spec.Dir), Files: files, CPUs: cpus}
	if r.process, err = spawn(p.stopping, p.lease, spec); err != nil {
		release()
	}
	r.unbind = release
	return err
}
