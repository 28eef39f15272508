package boot

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

// launcher is a way to run a daemon's command on a host.
type launcher struct {
	// command returns what to run here, and its environment or nil for this process's.
	command func(plan clusterdir.NodePlan, daemon []string) (argv, env []string, err error)
	// noStdin is set if the daemon must find the secret in a shared cluster directory.
	noStdin bool
	// detaches is set if the command ends once the daemon runs. A scheduler's must stay, or it would kill the daemon.
	detaches bool
}

var launchers = map[string]launcher{
	"ssh":     {command: ssh, detaches: true},
	"srun":    {command: srun},
	"pbsdsh":  {command: pbsdsh, noStdin: true},
	"blaunch": {command: prefixed("blaunch", "{host}"), noStdin: true},
	"qrsh":    {command: prefixed("qrsh", "-inherit", "-nostdin", "-V", "{host}"), noStdin: true},
}

func (l *launch) launcherOf(plan clusterdir.NodePlan) string {
	return cmp.Or(plan.Launcher, l.settings.Launcher, "ssh")
}

func (l *launch) wayTo(plan clusterdir.NodePlan) launcher {
	if plan.Here {
		return launcher{command: prefixed(), noStdin: true}
	}
	name := l.launcherOf(plan)
	if way, ok := launchers[name]; ok {
		return way
	}
	words := strings.Fields(name)
	if !strings.Contains(name, "{host}") {
		words = append(words, "{host}")
	}
	return launcher{command: prefixed(words...)}
}

func prefixed(words ...string) func(clusterdir.NodePlan, []string) ([]string, []string, error) {
	return func(plan clusterdir.NodePlan, daemon []string) (argv, _ []string, _ error) {
		for _, word := range words {
			argv = append(argv, strings.ReplaceAll(word, "{host}", plan.Name))
		}
		return append(argv, daemon...), nil, nil
	}
}

// srun makes a step for each node, because a step ends when any of its nodes fails.
func srun(plan clusterdir.NodePlan, daemon []string) (argv, env []string, _ error) {
	argv = []string{
		"srun", "--nodes=1", "--ntasks=1", "--nodelist=" + plan.Name, "--job-name=muster", "--chdir=/", "--export=ALL",
		"--overlap", "--no-kill", "--kill-on-bad-exit=0", "--wait=0", "--mpi=none", "--cpu-bind=none",
	}
	if os.Getenv("SLURM_HET_SIZE") != "" {
		argv = append(argv, "--het-group="+strconv.Itoa(plan.HetGroup))
	}
	// Tasks expect to see this variable, but it would confine the step to one task's CPUs.
	if cpus := os.Getenv("SLURM_CPUS_PER_TASK"); cpus != "" {
		argv = append(argv, "env", "SLURM_CPUS_PER_TASK="+cpus)
	}
	confining := []string{
		"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPUS_PER_TASK", "SLURM_EXACT",
		"SLURM_NTASKS_PER_NODE", "SLURM_LABELIO", "SLURM_STDINMODE", "SLURM_STDOUTMODE", "SLURM_STDERRMODE",
	}
	env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(confining, name)
	})
	return append(argv, daemon...), env, nil
}

// pbsdsh must be told one host, or it starts a task for every line of the node file.
func pbsdsh(plan clusterdir.NodePlan, daemon []string) (argv, _ []string, _ error) {
	if alloc.Detect(os.Getenv) == alloc.Torque {
		return append([]string{"pbsdsh", "-h", plan.Name}, daemon...), nil, nil
	}
	lines, err := os.ReadFile(os.Getenv("PBS_NODEFILE"))
	if err != nil {
		return nil, nil, fmt.Errorf("PBS_NODEFILE: %w", err)
	}
	line := slices.IndexFunc(strings.Fields(string(lines)), func(host string) bool { return strings.EqualFold(host, plan.Name) })
	if line < 0 {
		return nil, nil, errors.New("it is not in PBS_NODEFILE")
	}
	return append([]string{"pbsdsh", "-n", strconv.Itoa(line), "--"}, daemon...), nil, nil
}
