package keeper

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// A pattern is a variable's name, or with a final * the start of one.
type patterns []string

func (ps patterns) match(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.ContainsFunc(ps, func(p string) bool {
		prefix, wild := strings.CutSuffix(p, "*")
		return name == p || wild && strings.HasPrefix(name, prefix)
	})
}

var (
	// nodeVariables describe an allocation or its devices, so a job gets the
	// node's and not the submitter's.
	nodeVariables = append(patterns{
		"SLURM_*", "SLURMD_*", "PBS_*", "LSB_*", "SGE_*", "PE_HOSTFILE", "NSLOTS", "NHOSTS", "CCP_*",
	}, deviceVariables...)
	deviceVariables = patterns{"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL", "ZE_AFFINITY_MASK"}
	// launcherVariables tell a process its place in a parallel job. Inherited
	// from either side they would make MPI abort, or give all ranks one number.
	launcherVariables = patterns{
		"PMI_*", "PMIX_*", "PRTE_*", "HYDI_*", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", "FLUX_JOB_ID",
		"OMPI_COMM_WORLD_*", "OMPI_MCA_ess*", "OMPI_MCA_orte_ess*", "OMPI_MCA_orte_hnp_uri", "OMPI_MCA_orte_local_daemon_uri",
		"SLURM_STEP*", "SLURM_CPU_BIND*", "SLURM_PMI*", "SLURM_SRUN_*", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_GTIDS",
		"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_TASKS_PER_NODE", "SLURM_TASK_PID",
		"SLURM_NODEID", "SLURM_NNODES", "SLURM_NODELIST", "SLURM_LAUNCH_NODE_IPADDR", "SLURM_DISTRIBUTION", "SLURM_OVERLAP",
		"MUSTER_DIR", "MUSTER_JOB", "MUSTER_RANK", "MUSTER_SIZE", "MUSTER_LOCAL_RANK", "MUSTER_NODE",
		"MUSTER_ATTEMPT", "MUSTER_TMPDIR", "MUSTER_TASK", "MUSTER_RUN", "MUSTER_RESPAWNS",
	}
	userSettings = patterns{"PMIX_MCA_*"}
	// sessionVariables are set anew by each login, shell or batch job.
	sessionVariables = patterns{
		"_", "PWD", "OLDPWD", "SHLVL", "HOST", "HOSTNAME", "TMP", "TMPDIR", "TERM*", "COLORTERM", "COLUMNS", "LINES", "DISPLAY", "XAUTHORITY",
		"WINDOW*", "STY", "TMUX*", "SSH_*", "XDG_SESSION_*", "XDG_RUNTIME_DIR", "DBUS_*", "GPG_TTY", "KRB5CCNAME", "INVOCATION_ID", "JOURNAL_STREAM",
		"SYSTEMD_EXEC_PID", "ENVIRONMENT", "SRUN_DEBUG", "LSF_*", "LS_*", "JOB_ID", "JOB_NAME", "JOB_SCRIPT", "QUEUE", "REQNAME", "REQUEST", "RESTARTED",
	}
)

// Incidental reports whether a variable is expected to differ between two submissions of the same work.
func Incidental(name string) bool {
	return !userSettings.match(name) && (nodeVariables.match(name) || launcherVariables.match(name) || sessionVariables.match(name))
}

// jobEnv returns the variables that all of a job's processes on this node share.
func jobEnv(submitter, node []string, own ...string) []string {
	var env []string
	for _, variable := range submitter {
		if userSettings.match(variable) || !nodeVariables.match(variable) && !launcherVariables.match(variable) {
			env = append(env, variable)
		}
	}
	for _, variable := range node {
		if nodeVariables.match(variable) && !launcherVariables.match(variable) {
			env = append(env, variable)
		}
	}
	return slices.Clip(append(env, own...))
}

func namesOf(variables []string) (names patterns) {
	for _, variable := range variables {
		name, _, _ := strings.Cut(variable, "=")
		names = append(names, name)
	}
	return names
}

// overlay returns env with the variables added, in place of any of the same names.
func overlay(env []string, variables ...string) []string {
	if len(variables) == 0 {
		return slices.Clip(env)
	}
	return slices.Clip(append(slices.DeleteFunc(slices.Clone(env), namesOf(variables).match), variables...))
}

func (c *Config) jobVariables(job proc.JobID, size int, scratch string) []string {
	return []string{
		"MUSTER_DIR=" + c.ClusterDir, "MUSTER_NODE=" + c.Name, "MUSTER_TMPDIR=" + scratch,
		"MUSTER_JOB=" + strconv.Itoa(int(job)), "MUSTER_SIZE=" + strconv.Itoa(size),
	}
}

// runVariables makes the ranks of a task see their farm as their job. Only
// MUSTER_RUN then names the job in which they fence.
func (c *Config) runVariables(run fsm.RunID, parent *fsm.Parent, size int, scratch string) []string {
	if parent == nil {
		return append(c.jobVariables(run.Job, size, scratch), "MUSTER_ATTEMPT="+strconv.Itoa(run.Attempt))
	}
	return append(c.jobVariables(parent.Job, size, scratch), "MUSTER_ATTEMPT="+strconv.Itoa(parent.Attempt),
		"MUSTER_TASK="+strconv.Itoa(int(parent.Task)), "MUSTER_RUN="+strconv.Itoa(int(run.Job)))
}

// override returns env with the variables that a user set by name. The last
// setting of each counts, and a process's place in its job cannot be set.
func override(env, explicit []string) []string {
	for _, variable := range explicit {
		if userSettings.match(variable) || !launcherVariables.match(variable) {
			env = overlay(env, variable)
		}
	}
	return env
}
