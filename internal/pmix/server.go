//go:build !nopmix

package pmix

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/ebitengine/purego"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

const serverName = "muster"

// server is the one libpmix server that a process can hold.
type server struct {
	Options
	lib    *library
	keeper *transport.Conn
	// module is the table of upcalls, with room for the slots of later versions.
	module [128]uintptr

	// loans holds what a C callback will come back for, by a number that C carries.
	loans                        sync.Map
	lastLoan                     atomic.Uintptr
	released, finished, exported uintptr // those callbacks

	mu   sync.Mutex // held while jobs come and go
	jobs map[fsm.RunID]bool
}

// Handle makes mux answer a keeper's calls.
func Handle(mux *transport.Mux) {
	s := &server{jobs: map[fsm.RunID]bool{}}
	SaveHardware.Handle(mux, saveHardware)
	Start.Handle(mux, s.start)
	Register.Handle(mux, s.register)
	Admit.Handle(mux, s.admit)
	Deregister.Handle(mux, s.deregister)
	Lose.Handle(mux, s.lose)
	Export.Handle(mux, s.export)
}

func (s *server) start(ctx context.Context, options Options) (_ transport.None, err error) {
	s.Options, s.keeper = options, transport.Caller(ctx)
	if s.lib, err = load(options.Library); err != nil {
		return transport.None{}, err
	}
	s.released = purego.NewCallback(s.release)
	s.finished = purego.NewCallback(func(_ status, loan uintptr) { s.release(loan) })
	s.exported = purego.NewCallback(func(result status, data *byte, size, loan uintptr) {
		if waiting, ok := s.loans.LoadAndDelete(loan); ok {
			waiting.(chan exported) <- exported{result, copyBytes(data, size)}
		}
	})
	s.fillModule()
	a := new(arena)
	defer runtime.KeepAlive(a)
	infos := []cInfo{
		info("pmix.srvr.tmpdir", a.text(s.Dir)), info("pmix.sys.tmpdir", a.text(s.Dir)),
		info("pmix.hname", a.text(s.Node)), info("pmix.fqdn", number(typeBool, 1)),
		info("pmix.srv.nspace", a.text(serverName)), info("pmix.srv.rank", number(typeRank, 0)),
		info("pmix.srvr.share", number(typeBool, 1)), // or each rank would survey the hardware for itself
	}
	return transport.None{}, s.lib.check("start", s.lib.serverInit(&s.module[0], &infos[0], len(infos)))
}

// nspace names a run. Open MPI 5 takes what follows the @ for the job's number.
func (s *server) nspace(run fsm.RunID) string {
	return fmt.Sprintf("%s-%d@%d", s.Token, run.Attempt, run.Job)
}

func (s *server) proc(id fsm.RankID) cProc {
	p := cProc{rank: uint32(id.Rank)}
	copy(p.nspace[:], s.nspace(id.Run))
	return p
}

// rankID undoes proc. A name that is not ours gets job 0, which never exists.
func (s *server) rankID(p *cProc) fsm.RankID {
	id := fsm.RankID{Rank: min(proc.Rank(p.rank), proc.RankWildcard)}
	if rest, ours := strings.CutPrefix(text(p.nspace[:]), s.Token); ours {
		_, _ = fmt.Sscanf(rest, "-%d@%d", &id.Run.Attempt, &id.Run.Job)
	}
	return id
}

func (s *server) lend(what any) uintptr {
	loan := s.lastLoan.Add(1)
	s.loans.Store(loan, what)
	return loan
}

func (s *server) release(loan uintptr) {
	lent, _ := s.loans.LoadAndDelete(loan)
	if cleanUp, ok := lent.(func()); ok {
		cleanUp()
	}
}

func (s *server) register(_ context.Context, job Job) (transport.None, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[job.Run] {
		return transport.None{}, nil
	}
	a := new(arena)
	defer runtime.KeepAlive(a)
	infos, local := s.describe(a, &job)
	err := s.lib.check("register a job", s.lib.registerJob(cString(s.nspace(job.Run)), int32(local), &infos[0], len(infos), 0, 0))
	if err == nil {
		s.jobs[job.Run] = true
	}
	return transport.None{}, err
}

func (s *server) admit(_ context.Context, ranks []fsm.RankID) (envs [][]string, _ error) {
	for _, id := range ranks {
		p := s.proc(id)
		if err := s.lib.check("register a rank", s.lib.registerClient(&p, uint32(os.Geteuid()), uint32(os.Getegid()), 0, 0, 0)); err != nil {
			return nil, err
		}
		var env **byte
		if err := s.lib.check("prepare a rank", s.lib.setupFork(&p, &env)); err != nil {
			return nil, err
		}
		envs = append(envs, s.lib.takeTexts(env))
	}
	return envs, nil
}

func (s *server) deregister(_ context.Context, run fsm.RunID) (transport.None, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.jobs[run] {
		delete(s.jobs, run)
		s.lib.deregisterJob(cString(s.nspace(run)), 0, 0)
	}
	return transport.None{}, nil
}

func (s *server) lose(_ context.Context, lost fsm.RankID) (transport.None, error) {
	const (
		diedUnannounced = -200
		customRange     = 6 // the server's other jobs must not hear
	)
	a := new(arena)
	defer runtime.KeepAlive(a)
	infos := []cInfo{
		info("pmix.evproc", a.proc(s.proc(lost))),
		info("pmix.evrange", a.proc(s.proc(fsm.RankID{Run: lost.Run, Rank: proc.RankWildcard}))),
	}
	source := new(cProc)
	copy(source.nspace[:], serverName)
	return transport.None{}, s.lib.check("notify", s.lib.notify(diedUnannounced, source, customRange, &infos[0], len(infos), 0, 0))
}

type exported struct {
	result status
	data   []byte
}

func (s *server) export(ctx context.Context, id fsm.RankID) ([]byte, error) {
	answer := make(chan exported, 1)
	loan := s.lend(answer)
	defer s.loans.Delete(loan)
	if err := s.lib.check("ask for a rank's data", s.lib.requestModex(new(s.proc(id)), s.exported, loan)); err != nil {
		return nil, err
	}
	select {
	case got := <-answer:
		if err := s.lib.check("read a rank's data", got.result); err != nil {
			return nil, fault.NotFound.Errorf("%v", err)
		}
		return got.data, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
