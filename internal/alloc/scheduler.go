package alloc

import (
	"slices"
	"strings"
)

// Scheduler is a batch system.
type Scheduler string

// The schedulers whose jobs are recognised.
const (
	None       Scheduler = ""
	Slurm      Scheduler = "slurm"
	PBS        Scheduler = "pbs" // OpenPBS and PBS Pro
	Torque     Scheduler = "torque"
	LSF        Scheduler = "lsf"
	GridEngine Scheduler = "gridengine"
	HPCPack    Scheduler = "hpcpack"
)

// environ looks up a variable. Empty and unset are the same.
type environ func(string) string

// first returns the first of the variables that is set, or the first name and
// no value if none is.
func (e environ) first(names ...string) (name, value string) {
	for _, name := range names {
		if value := strings.TrimSpace(e(name)); value != "" {
			return name, value
		}
	}
	return names[0], ""
}

func (e environ) get(names ...string) string {
	_, value := e.first(names...)
	return value
}

func (e environ) hasAny(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return e.get(name) != "" })
}

// Detect returns the scheduler whose job the environment belongs to.
func Detect(env func(string) string) Scheduler {
	e := environ(env)
	switch {
	case e.hasAny("SLURM_JOB_ID", "SLURM_JOBID"): // first, as its qsub wrapper sets PBS_JOBID too
		return Slurm
	case e.hasAny("PBS_JOBID", "PBS_NODEFILE"):
		if strings.Contains(strings.ToLower(e("PBS_VERSION")), "torque") || e.hasAny("PBS_NUM_NODES", "PBS_NUM_PPN", "PBS_WALLTIME") {
			return Torque
		}
		return PBS
	case e.hasAny("LSB_JOBID", "LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"):
		return LSF
	case e.hasAny("PE_HOSTFILE"), e.hasAny("JOB_ID") && e.hasAny("SGE_ROOT"): // login shells have SGE_ROOT
		return GridEngine
	case e.hasAny("CCP_JOBID", "CCP_NODES", "CCP_NODES_CORES"):
		return HPCPack
	}
	return None
}

// title is the name to use in a sentence.
func (s Scheduler) title() string {
	return map[Scheduler]string{
		Slurm: "Slurm", PBS: "PBS", Torque: "Torque", LSF: "LSF", GridEngine: "Grid Engine", HPCPack: "HPC Pack",
	}[s]
}

func (s Scheduler) nodes(env environ) ([]Node, error) {
	switch s {
	case Slurm:
		return slurmNodes(env)
	case PBS, Torque:
		return readNodefile(env, "PBS_NODEFILE", hostPerSlot)
	case LSF:
		return lsfNodes(env)
	case GridEngine:
		return gridEngineNodes(env)
	case HPCPack:
		return hpcPackJobNodes(env)
	}
	return nil, nil
}
