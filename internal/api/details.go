package api

import "github.com/muster-hpc/muster/proc"

// Details is the rest of what a rank can know about itself.
type Details struct {
	// Until the rank has a pid its seat is empty, and it counts as not bound.
	Seat        proc.Seat `json:"seat"`
	Bound       bool      `json:"bound"`
	NUMARank    int       `json:"numa_rank"`
	PackageRank int       `json:"package_rank"`
	// The temporary directories of the node, the job and the process, each inside the last.
	TopScratch string `json:"top_scratch"`
	JobScratch string `json:"job_scratch"`
	Scratch    string `json:"scratch"`
	// LocalPeers lists the job's ranks that began on the node, with this one at its local rank.
	LocalPeers []proc.Rank `json:"local_peers"`
	Universe   int         `json:"universe"`
	Programs   []Program   `json:"programs"`
}

// Program is one of a job's programs.
type Program struct {
	Argv   []string  `json:"command"`
	Dir    string    `json:"dir"` // in which it starts
	Size   int       `json:"size"`
	Leader proc.Rank `json:"leader"` // its first rank
}

// Locality compares two processes that were each looked up by name.
func (p Process) Locality(peer Process) proc.Locality {
	switch {
	case p.Node == "" || p.Node != peer.Node:
		return proc.Locality{}
	case p.Job == peer.Job && p.Rank == peer.Rank:
		return proc.Locality{Node: true, Package: true, NUMA: true, Core: true}
	case p.Details == nil || peer.Details == nil:
		return proc.Locality{Node: true}
	}
	return p.Details.Seat.Locality(peer.Details.Seat)
}
