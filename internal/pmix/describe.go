//go:build !nopmix

package pmix

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/muster-hpc/muster/proc"
)

// describe returns all that ranks may ask about a job, and how many of its ranks are on this node.
func (s *server) describe(a *arena, job *Job) (infos []cInfo, local int) {
	size := job.Map.Size()
	names, layout := make([]string, len(job.Nodes)), make([]string, len(job.Nodes))
	places := make(map[proc.Vpid]int, len(job.Nodes))
	for i, node := range job.Nodes {
		ranks := job.Map.Ranks(node.Vpid)
		names[i], layout[i], places[node.Vpid] = node.Name, joinRanks(ranks), i
		if node.Name == s.Node {
			local = len(ranks)
			infos = append(infos, info("pmix.lpeers", a.text(layout[i])), info("pmix.local.size", number(typeUint32, local)),
				info("pmix.lldr", number(typeRank, int(ranks[0]))))
		}
	}
	infos = append([]cInfo{
		info("pmix.jobid", a.text(s.nspace(job.Run))),
		info("pmix.job.size", number(typeUint32, size)),
		info("pmix.univ.size", number(typeUint32, job.Universe)),
		info("pmix.max.size", number(typeUint32, job.Universe)),
		info("pmix.job.napps", number(typeUint32, len(job.Apps))),
		info("pmix.nmap", a.text("raw:"+strings.Join(names, ","))),
		info("pmix.pmap", a.text("raw:"+strings.Join(layout, ";"))),
		info("pmix.tmpdir", a.text(job.TopScratch)),
		info("pmix.nsdir", a.text(job.Scratch)),
		info("pmix.tdir.rmclean", number(typeBool, 1)),
	}, infos...)
	if job.Spawner != nil {
		infos = append(infos, info("pmix.spawned", number(typeBool, 1)), info("pmix.parent", a.proc(s.proc(*job.Spawner))))
	}
	leader := 0
	for appNumber, app := range job.Apps {
		ranks := cmp.Or(app.Ranks, size)
		infos = append(infos, info("pmix.app.arr", a.infos(
			info("pmix.appnum", number(typeUint32, appNumber)),
			info("pmix.app.size", number(typeUint32, ranks)),
			info("pmix.aldr", number(typeRank, leader)),
			info("pmix.app.argv", a.text(strings.Join(app.Argv, " "))),
			info("pmix.wdir", a.text(cmp.Or(app.Dir, job.Dir))),
		)))
		// libpmix derives a rank's facts from the maps only if it is given none of them.
		for rank := leader; rank < leader+ranks; rank++ {
			where, _ := job.Map.Locate(proc.Rank(rank))
			node := job.Nodes[places[where.Daemon]]
			infos = append(infos, info("pmix.pdata", a.infos(
				info("pmix.rank", number(typeRank, rank)),
				info("pmix.grank", number(typeRank, rank)),
				info("pmix.appnum", number(typeUint32, appNumber)),
				info("pmix.apprank", number(typeRank, rank-leader)),
				info("pmix.lrank", number(typeUint16, where.LocalRank)),
				info("pmix.nrank", number(typeUint16, node.NodeRank+where.LocalRank)),
				info("pmix.nodeid", number(typeUint32, places[where.Daemon])),
				info("pmix.hname", a.text(node.Name)),
				info("pmix.reinc", number(typeUint32, job.Run.Attempt)),
				info("pmix.pdir", a.text(proc.Scratch(job.Scratch, proc.Rank(rank)))),
			)))
		}
		leader += ranks
	}
	return infos, local
}

func joinRanks(ranks []proc.Rank) string {
	numbers := make([]string, len(ranks))
	for i, rank := range ranks {
		numbers[i] = strconv.Itoa(int(rank))
	}
	return strings.Join(numbers, ",")
}
