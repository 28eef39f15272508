package pmix

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// JobEnv returns what all of a job's ranks need beside the variables from [Admit],
// and those that scripts and Open MPI 4's MPI_INFO_ENV expect of mpirun.
func JobEnv(spec *fsm.Spec, size, universe int) []string {
	var sizes, leaders []string
	for i, app := range spec.Apps {
		sizes, leaders = append(sizes, strconv.Itoa(cmp.Or(app.Ranks, size))), append(leaders, strconv.Itoa(int(spec.Leader(i))))
	}
	return []string{
		"OMPI_MCA_schizo=^orte",   // or Open MPI 4 ignores a server that is not its own
		"MPIR_CVAR_PMI_VERSION=1", // MPICH 5 aborts if it has to choose
		"OMPI_COMM_WORLD_SIZE=" + strconv.Itoa(size),
		"OMPI_UNIVERSE_SIZE=" + strconv.Itoa(universe),
		"OMPI_NUM_APP_CTX=" + strconv.Itoa(len(spec.Apps)),
		"OMPI_APP_CTX_NUM_PROCS=" + strings.Join(sizes, " "),
		"OMPI_FIRST_RANKS=" + strings.Join(leaders, " "),
	}
}

// RankEnv is [JobEnv] for one rank.
func RankEnv(spec *fsm.Spec, rank proc.Rank, localRank, localSize, nodeRank int) []string {
	return []string{
		"OMPI_COMM_WORLD_RANK=" + strconv.Itoa(int(rank)),
		"OMPI_COMM_WORLD_LOCAL_RANK=" + strconv.Itoa(localRank),
		"OMPI_COMM_WORLD_LOCAL_SIZE=" + strconv.Itoa(localSize),
		"OMPI_COMM_WORLD_NODE_RANK=" + strconv.Itoa(nodeRank),
		"OMPI_MCA_initial_wdir=" + cmp.Or(spec.Apps[spec.AppOf(rank)].Dir, spec.Dir),
	}
}

// Defaults returns the settings that a job may override. Shared memory goes in
// dir, and ranks give up the CPU while they wait if it is crowded.
func Defaults(dir string, crowded bool) []string {
	return []string{
		"OMPI_MCA_btl_vader_backing_directory=" + dir, "OMPI_MCA_btl_sm_backing_directory=" + dir,
		"OMPI_MCA_osc_sm_backing_directory=" + dir, "OMPI_MCA_osc_rdma_backing_directory=" + dir,
		"OMPI_MCA_mpi_oversubscribe=" + strconv.FormatBool(crowded),
	}
}

// Tripwire is for ranks that have no server. Open MPI would take each for a
// world of its own; with this it fails in MPI_Init, and prints the value.
var Tripwire = failInit("muster-has-no-libpmix-for-this-job.set-" + LibraryVariable)

// failInit names the reason as a component, of a framework that each version opens early.
func failInit(reason string) []string {
	return []string{"OMPI_MCA_schizo=^orte", "OMPI_MCA_ess=" + reason, "OMPI_MCA_pml=" + reason}
}

// NoReturn is the Tripwire for a respawned rank.
var NoReturn = failInit("a-respawned-rank-cannot-rejoin-its-MPI-world")

// Tolerant is for a job that goes on without lost ranks.
var Tolerant = []string{
	"OMPI_MCA_mpi_ft_enable=1",
	"OMPI_MCA_coll_han_priority=-1", "OMPI_MCA_coll_adapt_priority=-1", // these crash when a rank is lost
	"OMPI_MCA_ess=only-Open-MPI-5-can-go-on-without-a-rank", // version 4 would hang, and alone reads this
}
