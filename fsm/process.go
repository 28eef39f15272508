package fsm

import "github.com/muster-hpc/muster/proc"

// Process is all that the state knows of one rank.
type Process struct {
	State     JobState
	Node      *Node // nil until it is placed
	LocalRank int
	NodeRank  int
	App       int
	PID       int
	Attempt   int // the number of the latest or next, from 0
	Attempts  int // how many have begun
	ExitCode  *int
	// For ranks that are placed: the run that the process is part of, which is a
	// stand-in's once it has been respawned, and that run's seats on the node.
	Run   RunID
	Seats proc.Seats
	// For tasks: Unix nanoseconds, and bytes.
	Started, Ended, PeakMemory int64
}

// Processes returns a way to look up the ranks or tasks that a job has.
func (s *State) Processes(job *Job) func(proc.Rank) Process {
	if job.Farm == nil {
		return func(rank proc.Rank) Process { return s.rank(job, rank) }
	}
	running := map[proc.Rank]Process{}
	for _, hand := range job.Farm.Hands {
		for _, held := range hand.Held {
			if held.Started != 0 {
				running[held.Task] = Process{State: Running, Node: s.Node(hand.Node), PID: int(held.PID), Started: held.Started, Attempts: 1}
			}
		}
	}
	return func(task proc.Rank) Process {
		r := job.Farm.Latest(task)
		if r.Final {
			return s.result(&r)
		}
		p, ok := running[task]
		if p.Attempt, p.Attempts = int(r.Attempts), p.Attempts+int(r.Attempts); !ok && job.Outcome.Cause != NoCause {
			p.State = Cancelled
		}
		return p
	}
}

func (s *State) result(r *Record) Process {
	e := &r.Effort
	p := Process{State: Failed, Node: s.Node(r.Node), PID: int(e.PID), Attempt: int(r.Attempts) - 1, Attempts: int(r.Attempts),
		ExitCode: new(e.Status()), PeakMemory: int64(e.PeakKiB) << 10}
	if e.Ending == Succeeded {
		p.State = Done
	}
	if e.Ending != NodeDied {
		p.Started, p.Ended = e.Started, e.Started+int64(e.Duration())
	}
	return p
}

func (s *State) rank(job *Job, rank proc.Rank) Process {
	p := Process{App: job.Spec.AppOf(rank), Attempt: job.Attempt(), Attempts: job.Attempt()}
	if in := job.Run.standIn(rank); in != nil {
		return s.respawned(p, in)
	}
	where, placed := job.Run.Map.Locate(rank)
	if !placed {
		p.State = job.State
		return p
	}
	part := job.Run.Part(where.Daemon)
	p.Attempts++
	p.Run, p.Seats = RunID{job.ID, job.Attempt()}, part.Seats
	p.Node, p.LocalRank, p.NodeRank = s.Node(where.Daemon), where.LocalRank, part.NodeRank+where.LocalRank
	if where.LocalRank < len(part.PIDs) {
		p.PID = int(part.PIDs[where.LocalRank])
	}
	var exit Exit
	if where.LocalRank < len(part.Exits) {
		exit = part.Exits[where.LocalRank]
	}
	if exit&exitKnown != 0 {
		p.ExitCode = new(int(uint8(exit)))
	}
	switch {
	case exit == exitKnown:
		p.State = Done
	case exit&exitKnown != 0 && exit&exitStopped == 0, exit == 0 && part.State == PartLost:
		p.State = Failed
	case exit != 0, part.State == PartFinished:
		p.State = Cancelled
	case p.PID != 0:
		p.State = Running
	}
	return p
}

// Counts says how many of a job's processes are in each state.
type Counts [Cancelled + 1]int

// Counts returns the job's processes by state, without visiting each.
func (j *Job) Counts() (c Counts) {
	if j.Farm != nil {
		return j.farmCounts()
	}
	if len(j.Run.Parts) == 0 {
		c[j.State] = j.Size()
		return c
	}
	c[Done], c[Failed] = j.Run.Succeeded, j.Run.Crashed
	for _, part := range j.Run.Parts {
		unexited := part.Ranks
		for _, exit := range part.Exits {
			if exit != 0 {
				unexited--
			}
		}
		switch {
		case part.State == PartLost:
			c[Failed] += unexited
		case part.State == PartRunning && part.PIDs == nil:
			c[Pending] += unexited
		case part.State == PartRunning:
			c[Running] += unexited
		}
	}
	for _, in := range j.Run.StandIns {
		c[Failed]--
		c[in.State]++
	}
	c[Cancelled] = j.Size() - c[Pending] - c[Running] - c[Done] - c[Failed]
	return c
}
