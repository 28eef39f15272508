// Package pmi is the server side of PMI-1, the line protocol by which MPICH and
// its derivatives learn their place in a job and exchange addresses, and of
// PMI-2, which a rank may ask for on the same socket.
package pmi

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
)

// ErrProtocol means that a rank sent something that is not PMI.
var ErrProtocol = errors.New("PMI protocol error")

// Job is what PMI tells every rank of a job alike.
type Job struct {
	// KVSName names the job's key-value space. It has no white space, and must
	// differ for each job and restart: MPICH 5 names shared memory after it.
	KVSName string
	// Size is the number of ranks, and Universe is MPI_UNIVERSE_SIZE. A
	// Universe of 0 stands for Size.
	Size, Universe int
	// Mapping is the result of [Mapping].
	Mapping string
}

// Rank carries out one rank's requests. [Serve] calls it from its own
// goroutine, one method at a time.
type Rank interface {
	// HardwareFile returns the path of hwloc's XML for this host, or "".
	HardwareFile() string
	// Init says that the rank has begun to use PMI. It is called again for each
	// further program that the rank runs.
	Init()
	// Put stores a value. The rank is told of an error, and serving goes on.
	Put(key, value string) error
	// Get returns a value. It never waits: MPICH asks for keys that nobody puts.
	Get(key string) (string, bool)
	// Fence blocks until all ranks have entered. An error ends Serve.
	Fence() error
	// Abort says that the rank called MPI_Abort. The rank then waits to be killed.
	Abort(code int)
	// Finalize is called before the acknowledgement is written, and so before
	// the rank can exit.
	Finalize()

	// Number returns the rank's place in its job.
	Number() int
	// Spawn returns once the new job has its nodes.
	Spawn(Spawning) error
	// The name service reaches across jobs.
	Publish(name, port string) error
	Unpublish(name string) error
	Lookup(name string) (port string, err error)
	// Values on a node are for the job's ranks there, and need no fence.
	PutOnNode(key, value string) error
	GetOnNode(key string, wait bool) (value string, found bool, err error)
}

// Serve answers the requests of one rank, whose application is number appnum,
// until conn ends. It goes on after a finalize, since a script may run several
// MPI programs in turn.
//
// It returns nil at EOF or when conn is closed or reset. After a malformed,
// unknown or over-long request it tries to send an error reply, and returns an
// error that wraps [ErrProtocol] and never holds the value of a put.
func Serve(conn io.ReadWriter, job Job, appnum int, rank Rank) error {
	s := session{in: lineReader{source: conn}, conn: conn, job: job, appnum: appnum, rank: rank}
	for {
		line, err := s.in.next()
		if err == nil {
			err = s.handle(line)
		}
		if err != nil {
			return s.end(err, line)
		}
	}
}

// end returns the result of a session that err stopped at line.
func (s *session) end(err error, line []byte) error {
	if cause, ok := errors.AsType[violation](err); ok {
		// The caller needs the violation, whether or not the rank hears of it.
		_ = s.refuse("error", string(cause))
		return fmt.Errorf("%w: %w: %s", ErrProtocol, cause, quoteRequest(line))
	}
	if errors.Is(err, errHungUp) {
		return nil
	}
	return err
}

// A violation is the way in which a request breaks the protocol. It holds no
// text from the request.
type violation string

func (v violation) Error() string { return string(v) }

var errHungUp = errors.New("the rank hung up")

// connError tells the ordinary ends of a connection, such as the death of the
// rank, from failures.
func connError(operation string, err error) error {
	for _, end := range []error{io.EOF, io.ErrClosedPipe, net.ErrClosed, os.ErrClosed, syscall.ECONNRESET, syscall.EPIPE} {
		if errors.Is(err, end) {
			return errHungUp
		}
	}
	return fmt.Errorf("%s: %w", operation, err)
}
