package alloc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	maxHetGroups = 1024
	// Slurm's own steps (batch, extern, interactive) are numbered from here.
	firstSpecialStep = 0xfffffff0
)

// A component is a Slurm job, or one part of a heterogeneous job.
type component struct {
	env    environ
	group  int
	suffix string // of its variables
}

func slurmComponents(env environ) ([]component, error) {
	size := env.get("SLURM_HET_SIZE")
	if size == "" || !env.hasAny("SLURM_JOB_NODELIST_HET_GROUP_0", "SLURM_NODELIST_HET_GROUP_0") {
		return []component{{env: env}}, nil
	}
	n, err := parseNumber("number of components", size, maxHetGroups)
	if err != nil {
		return nil, fmt.Errorf("SLURM_HET_SIZE: %w", err)
	}
	components := make([]component, n)
	for i := range components {
		components[i] = component{env: env, group: i, suffix: "_HET_GROUP_" + strconv.Itoa(i)}
	}
	return components, nil
}

func slurmNodes(env environ) ([]Node, error) {
	components, err := slurmComponents(env)
	if err != nil {
		return nil, err
	}
	var t tally
	for _, c := range components {
		variable, names, err := c.names()
		if err != nil {
			return nil, err
		}
		slots, cpus, err := c.capacity(len(names))
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			if _, err := t.add(Node{Name: name, Slots: slots[i], CPUs: cpus[i], HetGroup: c.group}); err != nil {
				return nil, fmt.Errorf("%s: %w", variable, err)
			}
		}
	}
	return t.nodes, nil
}

// names prefers SLURM_JOB_NODELIST, as in a step the other may be the step's.
func (c component) names() (variable string, names []string, err error) {
	variable, list := c.env.first("SLURM_JOB_NODELIST"+c.suffix, "SLURM_NODELIST"+c.suffix)
	if list == "" {
		return variable, nil, fmt.Errorf("%s is not set, although this is a Slurm job", variable)
	}
	if names, err = ExpandHostlist(list); err != nil {
		err = fmt.Errorf("%s: %w", variable, err)
	}
	return variable, names, err
}

// capacity returns the slots and CPUs of each of n nodes.
func (c component) capacity(n int) (slots, cpus []int, err error) {
	if cpus, err = c.farmCPUs(n); err != nil {
		return nil, nil, err
	}
	// In a step the task counts are the step's: one a node, for a daemon.
	step := inSlurmStep(c.env)
	if step && cpus != nil {
		return cpus, cpus, nil
	}
	slots, err = c.counts("SLURM_TASKS_PER_NODE", n)
	switch {
	case step && slots == nil:
		slots = make([]int, n)
	case err != nil:
		return nil, nil, err
	case slots == nil && cpus == nil:
		return nil, nil, fmt.Errorf("neither SLURM_TASKS_PER_NODE%[1]s nor SLURM_JOB_CPUS_PER_NODE%[1]s is set", c.suffix)
	case slots == nil:
		slots = cpus
	}
	if cpus == nil {
		cpus = make([]int, n)
	}
	return slots, cpus, nil
}

// farmCPUs returns how many tasks of the requested width fit on each node, or
// nil if Slurm does not say.
func (c component) farmCPUs(n int) ([]int, error) {
	variable, text := c.env.first("SLURM_CPUS_PER_TASK" + c.suffix)
	perTask, err := parseNumber("count", cmp.Or(text, "1"), maxSlots)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	cpus, err := c.counts("SLURM_JOB_CPUS_PER_NODE", n)
	for i := range cpus {
		cpus[i] = max(cpus[i]/perTask, 1)
	}
	return cpus, err
}

// counts returns nil if the variable is not set.
func (c component) counts(variable string, n int) ([]int, error) {
	variable, text := c.env.first(variable + c.suffix)
	if text == "" {
		return nil, nil
	}
	counts, err := expandCounts(text, n)
	if err != nil {
		return nil, fmt.Errorf("%s=%s: %w", variable, quote(text), err)
	}
	return counts, nil
}

// expandCounts reads a list such as "2(x3),1" that must cover exactly n nodes.
func expandCounts(text string, n int) ([]int, error) {
	counts := make([]int, 0, n)
	for _, item := range split(text, isSpaceOrComma) {
		count, repeat, err := parseRepeated(item)
		if err != nil {
			return nil, err
		}
		if len(counts)+repeat > n {
			return nil, fmt.Errorf("there are more counts than the %d in the node list", n)
		}
		for range repeat {
			counts = append(counts, count)
		}
	}
	if len(counts) < n {
		return nil, fmt.Errorf("there are counts for only %d of the %d nodes", len(counts), n)
	}
	return counts, nil
}

func parseRepeated(item string) (count, repeat int, err error) {
	text, times, repeated := strings.Cut(item, "(x")
	times, closed := strings.CutSuffix(times, ")")
	if repeated != closed || strings.Contains(text, "(") {
		return 0, 0, fmt.Errorf("%s is not a count such as 2 or 2(x3)", quote(item))
	}
	if count, err = parseNumber("count", text, maxSlots); err != nil || !repeated {
		return count, 1, err
	}
	repeat, err = parseNumber("repeat", times, MaxNodes)
	return count, repeat, err
}

func inSlurmStep(env environ) bool {
	id, err := strconv.ParseUint(env.get("SLURM_STEP_ID", "SLURM_STEPID"), 10, 32)
	return err == nil && id < firstSpecialStep
}

// SlurmStepNode reports, inside an srun step, this node's name as Slurm spells
// it and its place among the nodes that Find returns for the whole job.
// SLURM_NODEID is only the fallback, because it counts within the step.
func SlurmStepNode(env func(string) string) (name string, place int, ok bool) {
	e := environ(env)
	if !inSlurmStep(e) {
		return "", 0, false
	}
	id, err := strconv.Atoi(e.get("SLURM_NODEID"))
	haveID := err == nil && id >= 0 && id < MaxNodes
	if name = e.get("SLURMD_NODENAME"); name == "" && haveID {
		step, _ := ExpandHostlist(e.get("SLURM_STEP_NODELIST", "SLURM_NODELIST", "SLURM_JOB_NODELIST"))
		if id < len(step) {
			name = step[id]
		}
	}
	if checkName(name) != nil {
		return "", 0, false
	}
	job := slurmJobNames(e)
	if i := slices.IndexFunc(job, func(n string) bool { return strings.EqualFold(n, name) }); i >= 0 {
		return job[i], i, true
	}
	if !haveID {
		return "", 0, false
	}
	return name, id, true
}

// slurmJobNames needs no counts, and returns nil if a list is unreadable.
func slurmJobNames(env environ) []string {
	components, _ := slurmComponents(env)
	var t tally
	for _, c := range components {
		_, names, err := c.names()
		if err != nil {
			return nil
		}
		for _, name := range names {
			if _, err := t.add(Node{Name: name}); err != nil {
				return nil
			}
		}
	}
	return Names(t.nodes)
}
