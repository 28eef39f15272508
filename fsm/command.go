package fsm

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// Format is the version of log entries and snapshots that this code writes.
const Format = 1

// ChunkSize bounds a command's body, since large entries starve heartbeats.
const ChunkSize = 240 << 10

// ErrNewerFormat is the error for data that only a later version can read.
var ErrNewerFormat = errors.New("from a newer version of Muster")

// NewerFormat returns ErrNewerFormat for data in that format.
func NewerFormat(format int) error {
	return fmt.Errorf("format %d is %w; this one reads up to format %d", format, ErrNewerFormat, Format)
}

// Op is an operation on the state.
type Op interface{ apply(*State) Result }

// opTypes gives each operation its stored number: append only.
var opTypes = []func() Op{
	newOp[stage], newOp[Lead], newOp[SetVoters], newOp[Shutdown],
	newOp[Join], newOp[UpdateNode], newOp[Mark],
	newOp[Put], newOp[Delete],
	newOp[Submit], newOp[Start], newOp[Stop], newOp[Signal], newOp[Report],
	newOp[Deal], newOp[Judge], newOp[Retry], newOp[Hold], newOp[Prune], newOp[Drain],
	newOp[Reincarnate], newOp[Retire],
	newOp[Spawn], newOp[Publish], newOp[Unpublish],
}

func newOp[T any, P interface {
	*T
	Op
}]() Op {
	return P(new(T))
}

var opKinds = func() map[reflect.Type]uint8 {
	kinds := map[reflect.Type]uint8{}
	for kind, build := range opTypes {
		kinds[reflect.TypeOf(build())] = uint8(kind)
	}
	return kinds
}()

// Entry is the content of one log entry.
type Entry struct {
	Format   int       `codec:"f"`
	Time     int64     `codec:"t"`
	Commands []Command `codec:"c"`
}

// Command is an encoded operation. Daemons pass it on without decoding it.
type Command struct {
	// Request is zero for an operation that is harmless to repeat.
	Request Request       `codec:"r"`
	Kind    uint8         `codec:"k"`
	Body    wire.Borrowed `codec:"b"`
	// A large body is in Chunks staged commands under the name Upload.
	Upload uint64 `codec:"u,omitempty"`
	Chunks int    `codec:"n,omitempty"`
}

// Size is an upper bound on the command's encoded size.
func (c *Command) Size() int { return len(c.Body) + 96 }

// Check refuses a command that no daemon should put in the log.
func (c *Command) Check() error {
	if int(c.Kind) >= len(opTypes) {
		return fault.Invalid.Errorf("operation %d is %v", c.Kind, ErrNewerFormat)
	}
	if len(c.Body) > ChunkSize+64 {
		return fault.Invalid.Errorf("a command of %d bytes must be sent in chunks", len(c.Body))
	}
	return nil
}

// Encode turns op into a command. If op is large, the chunks must be committed
// first, in any order; until the command follows they have no effect. upload
// is a random number that keeps them apart from other operations' chunks.
func Encode(op Op, upload uint64) (command Command, chunks []Command) {
	command = Command{Kind: opKinds[reflect.TypeOf(op)], Body: wire.Marshal(op)}
	if len(command.Body) <= ChunkSize {
		return command, nil
	}
	command.Upload = upload | 1
	for data := range slices.Chunk(command.Body, ChunkSize) {
		chunks = append(chunks, Command{Body: wire.Marshal(&stage{command.Upload, len(chunks), data})})
	}
	command.Body, command.Chunks = nil, len(chunks)
	return command, chunks
}

// Result is what an operation came to. A refused operation changes nothing.
type Result struct {
	Refusal  *fault.Error `codec:"e,omitempty"`
	Revision uint64       `codec:"r,omitempty"`
	Job      proc.JobID   `codec:"j,omitempty"`
	Node     proc.Vpid    `codec:"n,omitempty"`
	Count    int          `codec:"c,omitempty"`
	// Changed names the variables in which a farm differs from the one whose tasks it took over.
	// They are joined by =, which no name holds.
	Changed string `codec:"v,omitempty"`
}

// Err returns the refusal as an error, or nil.
func (r Result) Err() error {
	if r.Refusal == nil {
		return nil
	}
	return r.Refusal
}

func refuse(code fault.Code, format string, args ...any) Result {
	return Result{Refusal: code.Errorf(format, args...)}
}

func refuseWith(err error) Result { return Result{Refusal: fault.From(err)} }
