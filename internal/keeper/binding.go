package keeper

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/child"
	"github.com/muster-hpc/muster/proc"
)

// seat chooses the CPUs of all the ranks before any starts, since each may ask where its peers are.
func (p *part) seat(numbers []proc.Rank) (err error) {
	spec, seats := p.launch.Spec, make(proc.Seats, len(numbers))
	usher := p.config.binder.Usher(spec.Binding, spec.Policy)
	for _, named := range []bool{true, false} { // so that the others keep off a rankfile's cores
		for local, number := range numbers {
			r, slot := p.local[number], spec.SlotOf(number)
			if named && slot != "" {
				r.seat, r.unbind, err = p.config.binder.TakeSlot(slot)
			} else if !named && slot == "" { // nodes that share a host begin at different cores
				r.seat, r.unbind, err = usher.Take(int(number) - local)
			}
			if err != nil {
				return fmt.Errorf("rank %d: %w", number, err)
			}
			seats[local] = r.seat
		}
	}
	if p.seats = seats; !slices.ContainsFunc(seats, func(s proc.Seat) bool { return s != seats[0] }) {
		p.seats = proc.Seats{seats[0]}
	}
	return nil
}

// unseat gives back the seats of ranks that never started.
func (p *part) unseat() {
	for _, r := range p.local {
		if r.unbind != nil {
			r.unbind()
		}
	}
}

// command finds a program as mpirun and srun do, which take a.out for ./a.out.
func (p *part) command(app *fsm.App, env []string) child.Spec {
	return child.Spec{Argv: app.Argv, SearchDir: true, Env: override(env, app.Env), Dir: cmp.Or(app.Dir, p.launch.Spec.Dir)}
}

// spawn starts the rank's process, where and as its program says.
func (r *rank) spawn(app *fsm.App, env []string, files []uintptr) (err error) {
	p := r.part
	spec := p.command(app, env)
	spec.Files = files
	if p.launch.Spec.ReportBindings {
		p.output.note(r.number, r.describeSeat())
	}
	if r.seat.Bound() {
		spec.CPUs = r.seat.CPUs.Numbers()
	}
	r.process, err = spawn(p.stopping, p.lease, spec)
	return err
}

func (r *rank) describeSeat() string {
	p, number, seat := r.part, r.number, r.seat
	if p.role() != nil {
		number = p.launch.Spec.Spawner.By.Rank
	}
	who := fmt.Sprintf("rank %d on %s", number, p.config.Name)
	if !seat.Bound() {
		return fmt.Sprintf("%s is not bound, and may use CPUs %s", who, seat.CPUs)
	}
	return fmt.Sprintf("%s is bound to package %s, core %s (CPUs %s)", who, seat.Packages, seat.Cores, seat.CPUs)
}
