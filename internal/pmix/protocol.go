// Package pmix serves PMIx, by which Open MPI learns its place in a job.
//
// The wire protocol is private to libpmix, so the server is that library, loaded
// at run time. It has a process of its own, where a crash in C cannot take the
// keeper along, and passes on to the keeper all that concerns other nodes.
package pmix

import (
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// The calls that a keeper makes on its server.
const (
	// SaveHardware needs no libpmix, and is made on a process of its own.
	SaveHardware transport.Method[Hardware, transport.None] = "hardware"
	// Start comes first, and once.
	Start transport.Method[Options, transport.None] = "start"
	// Register makes a job known, unless it is already.
	Register transport.Method[Job, transport.None] = "register"
	// Admit lets ranks of a registered job connect, and returns the variables of each.
	Admit      transport.Method[[]fsm.RankID, [][]string]  = "admit"
	Deregister transport.Method[fsm.RunID, transport.None] = "deregister"
	// Lose tells a job's ranks that one of them has died.
	Lose transport.Method[fsm.RankID, transport.None] = "lose"
	// Export returns what a local rank has put, once it has committed that.
	Export transport.Method[fsm.RankID, []byte] = "export"
)

// The calls that a server makes on its keeper.
const (
	// Connected returns the job's ranks on this node, to the first of them only.
	Connected transport.Method[fsm.RankID, []Peer]         = "connected"
	Finalized transport.Method[fsm.RankID, transport.None] = "finalized"
	Abort     transport.Method[Aborting, transport.None]   = "abort"
	Gather    transport.Method[Collective, Gathered]       = "gather"
	// Import returns what a rank on another node has put. With the wildcard
	// rank it only has that job registered.
	Import    transport.Method[fsm.RankID, []byte]          = "import"
	Publish   transport.Method[Publication, transport.None] = "publish"
	Lookup    transport.Method[NameQuery, Publication]      = "lookup"
	Unpublish transport.Method[NameQuery, transport.None]   = "unpublish"
	Spawn     transport.Method[Spawning, fsm.RunID]         = "spawn"
)

// Hardware asks a libhwloc to describe the host in a file of XML.
type Hardware struct{ Library, File string }

// Options describes a server.
type Options struct {
	Library string // the path of libpmix
	Node    string
	Dir     string // for the server's files
	// Token starts the name of every job. libpmix listens on loopback and believes
	// the uid that a client claims, but admits none that cannot name its job.
	Token string
}

// Job is what a server tells ranks about a job.
type Job struct {
	Run      fsm.RunID
	Map      proc.Map
	Nodes    []Node // in order of vpid
	Apps     []fsm.App
	Dir      string
	Universe int
	Spawner  *fsm.RankID
	// TopScratch holds the node's temporary directories, and Scratch is the job's.
	TopScratch, Scratch string
}

// Node is a node that has some of a job's ranks.
type Node struct {
	Vpid     proc.Vpid
	Name     string
	NodeRank int // of the job's first rank there
}

// Peer is what only its own node knows of a rank.
type Peer struct {
	Rank                  proc.Rank
	App, PID              int
	Seat                  proc.Seat
	NUMARank, PackageRank int
}

// Aborting says that a rank has called MPI_Abort.
type Aborting struct {
	By   fsm.RankID
	Code int
}

// Two kinds of Collective.
const (
	FenceKind   = "fence"
	ConnectKind = "connect"
)

// Collective is an operation that all its members on this node have entered.
type Collective struct {
	Kind    string
	Members []fsm.RankID // sorted; the wildcard rank stands for a whole job
	Data    []byte
}

// Gathered is the result of a Collective, and the same on all its nodes.
type Gathered struct {
	Data []byte // every node's, joined
	ID   uint64 // differs from every other collective's, but for whole jobs' fences
}

// Publication is a name that a rank has given to a value.
type Publication struct {
	By    fsm.RankID `codec:"by"`
	Name  string     `codec:"name"`
	Value proc.Value `codec:"value"`
	Once  bool       `codec:"once"` // the first lookup removes it
}

// NameQuery is a rank's request about a published name.
type NameQuery struct {
	By      fsm.RankID
	Name    string
	Wait    bool          // for it to be published
	Timeout time.Duration // of the wait; 0 for none
}

// Spawning is a rank's request for another job.
type Spawning struct {
	Op fsm.Spawn
	// Secretive is set for Open MPI 4, whose root keeps an error from the call's other ranks, so they wait for ever.
	Secretive bool
}
