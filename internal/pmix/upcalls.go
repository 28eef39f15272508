//go:build !nopmix

package pmix

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// Upcalls arrive on libpmix's only thread. One that may wait copies its
// arguments and returns; a goroutine then calls the C function done with data.

// fillModule puts each upcall in its slot of pmix_server_module_t.
func (s *server) fillModule() {
	for slot, upcall := range map[int]any{
		0: s.connected, 1: s.finalized, 2: s.abort, 3: s.fence, 4: s.directModex,
		5: s.publish, 6: s.lookup, 7: s.unpublish, 8: s.spawn,
		9: s.barrier(ConnectKind), 10: s.barrier("disconnect"), 25: s.group,
	} {
		s.module[slot] = purego.NewCallback(upcall)
	}
}

// ask makes a call on the keeper, which gives up when the ranks that wait for it are gone.
func ask[Request, Reply any](s *server, method transport.Method[Request, Reply], request Request) (Reply, status) {
	reply, err := method.Call(context.Background(), s.keeper, request)
	switch {
	case err == nil:
		return reply, statusOK
	case errors.Is(err, fault.NotFound):
		return reply, statusNotFound
	case errors.Is(err, fault.Conflict):
		return reply, statusDuplicate
	case errors.Is(err, fault.Invalid):
		return reply, statusBadParameter
	}
	return reply, statusError
}

// finalized waits, since the keeper must have the news before the rank can exit.
func (s *server) finalized(p *cProc, _, _, _ uintptr) status {
	_, result := ask(s, Finalized, s.rankID(p))
	return cmp.Or(result, statusDoneAlready)
}

func (s *server) abort(p *cProc, _ uintptr, code int32, _, _, _, done, data uintptr) status {
	aborting := Aborting{s.rankID(p), int(code)}
	go func() {
		_, result := ask(s, Abort, aborting)
		purego.SyscallN(done, uintptr(result), data)
	}()
	return statusOK
}

func (s *server) members(procs *cProc, count uintptr) []fsm.RankID {
	members := make([]fsm.RankID, count)
	for i, p := range unsafe.Slice(procs, count) {
		members[i] = s.rankID(&p)
	}
	return members
}

// collective names its members alike on all nodes, in whatever order their ranks did.
func collective(kind string, members []fsm.RankID, data []byte) Collective {
	return Collective{kind, slices.Compact(slices.SortedFunc(slices.Values(members), fsm.RankID.Compare)), data}
}

func (s *server) giveBytes(result status, blob []byte, done, data uintptr) {
	purego.SyscallN(done, uintptr(result), uintptr(unsafe.Pointer(unsafe.SliceData(blob))), uintptr(len(blob)), data, s.released, s.lend(blob))
}

func (s *server) fence(procs *cProc, count, _, _ uintptr, blob *byte, size, done, data uintptr) status {
	c := collective(FenceKind, s.members(procs, count), copyBytes(blob, size))
	go func() {
		gathered, result := ask(s, Gather, c)
		s.giveBytes(result, gathered.Data, done, data)
	}()
	return statusOK
}

func (s *server) directModex(p *cProc, _, _, done, data uintptr) status {
	id := s.rankID(p)
	go func() {
		blob, result := ask(s, Import, id)
		s.giveBytes(result, blob, done, data)
	}()
	return statusOK
}

func (s *server) barrier(kind string) any {
	return func(procs *cProc, count, _, _, done, data uintptr) status {
		c := collective(kind, s.members(procs, count), nil)
		go func() {
			_, result := ask(s, Gather, c)
			purego.SyscallN(done, uintptr(result), data)
		}()
		return statusOK
	}
}

func (s *server) group(operation int32, name *byte, procs *cProc, count uintptr, directives *cInfo, directiveCount, done, data uintptr) status {
	const construct = 0
	members := slices.Clone(unsafe.Slice(procs, count))
	c := collective("leave "+unix.BytePtrToString(name), s.members(procs, count), nil)
	if operation == construct {
		c.Kind = "join " + unix.BytePtrToString(name)
	}
	if endpoints := find(unsafe.Slice(directives, directiveCount), "pmix.grp.endpt"); endpoints != nil {
		c.Data = endpoints.bytes()
	}
	go func() {
		gathered, result := ask(s, Gather, c)
		a := new(arena)
		var infos []cInfo
		if result == statusOK && operation == construct {
			infos = append(infos, info("pmix.grp.ctxid", number(typeSize, int(gathered.ID))), info("pmix.grp.mbrs", array(a, typeProc, members)))
		}
		// libpmix may take the endpoints for its own, leaving NULL, so they must be its to free.
		endpoints := new(cValue)
		if size := len(gathered.Data); size > 0 {
			blob := unsafe.Slice(s.lib.malloc(size), size)
			copy(blob, gathered.Data)
			infos = append(infos, info("pmix.grp.endpt", a.bytes(blob)))
			endpoints = &infos[len(infos)-1].value
		}
		loan := s.lend(func() {
			s.lib.free(unsafe.Pointer(endpoints.pointer()))
			runtime.KeepAlive([]any{a, infos})
		})
		purego.SyscallN(done, uintptr(result), uintptr(unsafe.Pointer(unsafe.SliceData(infos))), uintptr(len(infos)), data, s.released, loan)
	}()
	return statusOK
}

func (s *server) spawn(p *cProc, directives *cInfo, directiveCount uintptr, apps *cApp, count, done, data uintptr) status {
	spawn := fsm.Spawn{Spawner: fsm.Spawner{By: s.rankID(p), Library: s.Library}}
	for _, app := range unsafe.Slice(apps, count) {
		made := fsm.App{Argv: texts(app.argv), Ranks: int(app.ranks), Env: texts(app.env), Dir: unix.BytePtrToString(app.dir)}
		if command := unix.BytePtrToString(app.command); command != "" {
			made.Argv = append([]string{command}, made.Argv[min(1, len(made.Argv)):]...)
		}
		if dir := find(unsafe.Slice(app.info, app.infos), "pmix.wdir"); dir != nil && dir.kind == typeString {
			made.Dir = dir.text()
		}
		var hosts []string
		if hint := find(unsafe.Slice(app.info, app.infos), "pmix.host"); hint != nil && hint.kind == typeString {
			hosts = []string{hint.text()}
		}
		spawn.Apps, spawn.Hosts = append(spawn.Apps, made), append(spawn.Hosts, hosts)
	}
	const statusNoPermission = -23
	if strangerConnected() {
		return statusNoPermission
	}
	personality := find(unsafe.Slice(directives, directiveCount), "pmix.pers")
	secretive := personality != nil && personality.kind == typeString && personality.text() == "ompi" // version 5 says ompi5
	go func() {
		run, result := ask(s, Spawn, Spawning{spawn, secretive})
		child := new(s.proc(fsm.RankID{Run: run, Rank: proc.RankWildcard}))
		purego.SyscallN(done, uintptr(result), uintptr(unsafe.Pointer(&child.nspace)), data)
		runtime.KeepAlive(child)
	}()
	return statusOK
}
