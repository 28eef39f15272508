package fsm

import (
	"fmt"

	"github.com/muster-hpc/muster/proc"
)

// Report carries a keeper's news. The keeper numbers its news and keeps them
// until they are committed, so each is applied once and in order however often
// its daemon restarts.
type Report struct {
	From  KeeperID `codec:"from"`
	First uint64   `codec:"first"` // the number of News[0], from 0
	News  []News   `codec:"news"`
}

// RunID names one attempt at a job.
type RunID struct {
	Job     proc.JobID `codec:"j"`
	Attempt int        `codec:"a"`
}

// Scratch returns the run's temporary directory on a node, given the node's.
func (id RunID) Scratch(ofNode string) string {
	return fmt.Sprintf("%s/%d.%d", ofNode, id.Job, id.Attempt)
}

// News is one thing that happened on a node. One field after Run is set.
type News struct {
	Run RunID `codec:"run"`

	Started  *Started  `codec:"started,omitempty"`
	Exited   *Exited   `codec:"exited,omitempty"`
	Fenced   *Fenced   `codec:"fenced,omitempty"`
	Failure  *Failure  `codec:"failure,omitempty"`
	Finished *Finished `codec:"finished,omitempty"`
	Tasks    *TaskNews `codec:"tasks,omitempty"`
}

// Size is roughly the encoded size.
func (n *News) Size() int {
	size := 256
	if n.Started != nil {
		size += 5*len(n.Started.PIDs) + 48*len(n.Started.Seats)
	}
	if n.Tasks != nil {
		size += 80 * (len(n.Tasks.Running) + len(n.Tasks.Ended) + len(n.Tasks.Released))
	}
	if n.Fenced != nil {
		for _, card := range n.Fenced.Cards {
			size += card.Size()
		}
	}
	return size
}

// Started says that a part's ranks have been started, as far as they will be.
type Started struct {
	PIDs  []int32    `codec:"pids"` // by local rank
	Seats proc.Seats `codec:"seats"`
}

// Exited says that a rank's process has ended.
type Exited struct {
	Rank   proc.Rank `codec:"rank"`
	Code   uint8     `codec:"code"`
	Signal string    `codec:"signal,omitempty"` // its name, if one killed the rank
	Fences int       `codec:"fences,omitempty"` // how many it had entered
	// Stopped is set if the keeper had been told to stop the rank.
	Stopped bool `codec:"stopped,omitempty"`
}

// Failure fails the job for a reason other than an exit status.
type Failure struct {
	Status int    `codec:"status"`
	Reason string `codec:"reason"`
	// FromLoss is set if the job cannot go on without a rank that it has lost.
	FromLoss bool `codec:"fromloss,omitempty"`
	// AtStart is set if the part's ranks could not all be started.
	AtStart bool `codec:"atstart,omitempty"`
}

// Finished says that nothing of the part is left running.
type Finished struct {
	Output int64 `codec:"output"`
}

func (op *Report) apply(s *State) Result {
	node, err := s.Holder(op.From)
	if err != nil {
		return refuseWith(err)
	}
	for i := range op.News {
		if number := op.First + uint64(i); number >= node.Reported {
			node.Reported = number + 1
			s.hear(node, &op.News[i])
		}
	}
	return Result{}
}

func (s *State) hear(node *Node, news *News) {
	job, err := s.Job(news.Run.Job)
	if err != nil || job.Attempt() != news.Run.Attempt {
		return
	}
	if news.Tasks != nil {
		s.hearTasks(node, job, news.Tasks)
		return
	}
	if part := job.Run.Part(node.Vpid); part == nil || part.State != PartRunning {
		return
	}
	job = s.edit(job.ID)
	switch part := job.Run.Part(node.Vpid); {
	case news.Started != nil:
		part.PIDs, part.Seats = news.Started.PIDs, news.Started.Seats
	case news.Exited != nil:
		s.rankExited(job, node, news.Exited)
	case news.Fenced != nil:
		s.enterFence(job, part, news.Fenced)
	case news.Failure != nil:
		failure := Outcome{RankFailure, news.Failure.Status, news.Failure.Reason}
		if first := job.Run.FirstLoss; first != nil && news.Failure.FromLoss {
			failure.Status, failure.Reason = first.Status, first.Reason+"; "+failure.Reason
		}
		if news.Failure.AtStart && job.Outcome.Cause == NoCause {
			job.Run.Unstarted = true
		}
		s.stop(job, failure)
	case news.Finished != nil:
		part.Output = news.Finished.Output
		job.Run.close(node.Vpid, PartFinished)
		s.completeFence(job)
		s.settle(job)
	}
}

func (s *State) rankExited(job *Job, node *Node, e *Exited) {
	where, ok := job.Run.Map.Locate(e.Rank)
	if !ok || where.Daemon != node.Vpid {
		return
	}
	part := job.Run.Part(node.Vpid)
	if part.Exits == nil {
		part.Exits = make([]Exit, part.Ranks)
	}
	part.Exits[where.LocalRank] = exitKnown | Exit(e.Code)
	switch {
	case e.Stopped:
		part.Exits[where.LocalRank] |= exitStopped
	case e.Code == 0:
		job.Run.Succeeded++
		s.desertFence(job, e)
	default:
		job.Run.Crashed++
		how := fmt.Sprintf("exited with status %d", e.Code)
		if e.Signal != "" {
			how = "was killed by " + e.Signal
		}
		s.loseRank(job, e.Rank, node.Vpid, Outcome{RankFailure, int(e.Code), fmt.Sprintf("rank %d on %s %s", e.Rank, node.Name, how)})
	}
}
