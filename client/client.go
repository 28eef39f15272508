// Package client talks to a Muster cluster: it reads and writes the dstore,
// looks up nodes and processes, and runs jobs.
//
// A client asks one daemon and moves to another when that one dies. Writes are
// sent again across a failover and take effect once. No call waits for ever on
// a dead cluster: it fails with [ErrNoQuorum], [ErrOutcomeUnknown] or [ErrNoCluster].
package client

import (
	"context"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
)

// The errors that callers may want to tell apart, with [errors.Is].
var (
	// ErrNotFound means that there is no such key, job or process.
	ErrNotFound error = fault.NotFound
	// ErrConflict means that a key was not at the revision given to [IfRevision].
	ErrConflict error = fault.Conflict
	// ErrInvalid means that the request can never succeed as it is.
	ErrInvalid error = fault.Invalid
	// ErrCompacted means that a watch has fallen behind the changes that are kept.
	ErrCompacted error = fault.Compacted
	// ErrNoQuorum means that no head was in reach. A write had no effect.
	ErrNoQuorum error = fault.NoQuorum
	// ErrOutcomeUnknown means that a write may or may not have taken effect.
	ErrOutcomeUnknown error = fault.Unknown
	// ErrNoCluster means that no daemon is running or can be reached.
	ErrNoCluster = connect.ErrNoCluster
)

// Config says which cluster to talk to. The zero Config works inside a job.
type Config struct {
	// Dir is the cluster directory; by default $MUSTER_DIR, else the command's default.
	Dir string
	// Via names the one daemon to ask; by default any.
	Via string
}

// Client is safe for concurrent use. Concurrent calls share one connection and
// do not wait for each other.
type Client struct{ session *connect.Session }

// Dial connects to a cluster.
func Dial(ctx context.Context, config Config) (*Client, error) {
	dir, err := clusterdir.Find(config.Dir)
	if err != nil {
		return nil, err
	}
	session, err := connect.Open(ctx, dir, config.Via)
	if err != nil {
		return nil, err
	}
	return &Client{session}, nil
}

// Close ends the connection and the calls in progress. Jobs go on.
func (c *Client) Close() error { return c.session.Close() }
