//go:build !nopmix

package pmix

import (
	"runtime"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

// connected runs before libpmix reads the rank's first request, to which it
// answers with all that it knows of the job; it keeps that answer for the other
// ranks. So this is the last moment to add what was not known before they started.
func (s *server) connected(p *cProc, _, _, _ uintptr) status {
	id := s.rankID(p)
	peers, result := ask(s, Connected, id)
	if result != statusOK {
		return result
	}
	if len(peers) > 0 {
		s.describePeers(id.Run, peers)
	}
	return statusDoneAlready
}

// describePeers queues the work for libpmix's thread, as it is called on that and cannot wait.
func (s *server) describePeers(run fsm.RunID, peers []Peer) {
	a := new(arena)
	var infos []cInfo
	for _, peer := range peers {
		facts := []cInfo{
			info("pmix.rank", number(typeRank, int(peer.Rank))),
			info("pmix.appnum", number(typeUint32, peer.App)), // or libpmix resets it
			info("pmix.ppid", number(typePID, peer.PID)),
			info("pmix.pkgrank", number(typeUint16, peer.PackageRank)),
			info("muster.numarank", number(typeUint16, peer.NUMARank)), // the standard has no key for it
		}
		if peer.Seat.Bound() { // which is what having these means
			facts = append(facts, info("pmix.cpuset", a.text(string(peer.Seat.CPUs))))
			if locality := s.lib.locality(peer.Seat.CPUs); locality != "" {
				facts = append(facts, info("pmix.locstr", a.text(locality)))
			}
		}
		infos = append(infos, info("pmix.pdata", a.infos(facts...)))
	}
	loan := s.lend(func() { runtime.KeepAlive([]any{a, infos}) })
	if s.lib.registerJob(cString(s.nspace(run)), int32(len(peers)), &infos[0], len(infos), s.finished, loan) != statusOK {
		s.release(loan)
	}
}

// locality names the packages, NUMA domains, caches and cores of some CPUs in hwloc's terms.
func (l *library) locality(cpus proc.NumberList) string {
	const source = "hwloc:"
	var set cCPUSet
	if l.parseCPUs(cString(source+string(cpus)), &set) != statusOK {
		return ""
	}
	defer l.destroyCPUs(&set)
	var made *byte
	if l.localityOf(&set, &made) != statusOK || made == nil {
		return ""
	}
	defer l.free(unsafe.Pointer(made))
	// libpmix leaves out the source, without which it will not compare two of these.
	return source + strings.TrimPrefix(unix.BytePtrToString(made), source)
}
