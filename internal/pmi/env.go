package pmi

import (
	"strconv"

	"github.com/muster-hpc/muster/proc"
)

// SpawnedEnv is the variable that tells a rank to look for its spawner.
const SpawnedEnv = "PMI_SPAWNED=1"

// Env returns the variables by which a rank finds its PMI socket and its place
// in the job. fd is the socket's number in the rank's process.
func Env(fd int, rank proc.Rank, size, localRank, localSize int) []string {
	return []string{
		"PMI_FD=" + strconv.Itoa(fd),
		"PMI_RANK=" + strconv.Itoa(int(rank)),
		"PMI_SIZE=" + strconv.Itoa(size),
		"MPI_LOCALNRANKS=" + strconv.Itoa(localSize),
		"MPI_LOCALRANKID=" + strconv.Itoa(localRank),
	}
}
