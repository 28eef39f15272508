package fsm

import (
	"maps"
	"slices"
	"strings"

	"github.com/muster-hpc/muster/internal/fault"
)

// Tasks match by their arguments, but the same arguments can mean other work in
// another directory or environment. So a farm is compared with its forerunner.

// forerunner returns the latest farm of the same name that has, or may yet have, a task done.
func (s *State) forerunner(spec *Spec) (latest *Job) {
	if spec.Farm == nil || spec.Name == "" {
		return nil
	}
	for job := range s.jobs.in(s.jobs.farmsNamed.of(spec.Name)) {
		if job.Farm.Done > 0 || !job.State.Ended() {
			latest = job
		}
	}
	return latest
}

func checkSameDir(forerunner *Job, spec *Spec) error {
	if forerunner == nil || spec.Farm.IgnoreDir {
		return nil
	}
	was, is := forerunner.Spec.Farm.RealDir, spec.Farm.RealDir
	if was == is || was == "" || is == "" {
		return nil
	}
	return fault.Invalid.Errorf("the farm %q (job %d) ran in %s, and its tasks may mean other files in %s; "+
		"submit it from there, choose another --name, or add --ignore-cwd if this is the same work", spec.Name, forerunner.ID, was, is)
}

// changedVariables returns, in order, the names that were set, unset or given
// another value between two farms, if the heir took over any task.
func changedVariables(forerunner, heir *Job) (names []string) {
	if forerunner == nil || heir.Farm.Skipped+len(heir.Farm.Awaited) == 0 {
		return nil
	}
	was, is := byName(forerunner.Spec.Env), byName(heir.Spec.Env)
	both := maps.Clone(was)
	maps.Copy(both, is)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(both)), func(name string) bool { return was[name] == is[name] })
}

func byName(env []string) map[string]string {
	variables := make(map[string]string, len(env))
	for _, variable := range env {
		name, _, _ := strings.Cut(variable, "=")
		variables[name] = variable
	}
	return variables
}
