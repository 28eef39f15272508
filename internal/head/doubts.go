package head

import (
	"math"
	"time"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/proc"
)

const (
	doubtCheck = 250 * time.Millisecond
	// doubtTime is the longest that a failure is held back from the user.
	doubtTime = fsm.QuickFailure + time.Second
	// A node is suspected after so many quick failures in a row, over so many
	// deals. One deal's tasks are neighbours, and may all fail for one reason.
	suspiciousFailures = 5
	suspiciousRounds   = 3
	// chance is how unlikely its failures must be, going by the other nodes'.
	chance = 1e-4
)

// judge decides whether series of quick failures are their nodes' fault, and
// reports whether any is still open. It stops the dealing to nodes that must wait.
func (d *dealer) judge() (ops []fsm.Op, undecided bool) {
	farm := d.job.Farm
	decide := func(node proc.Vpid, judgement fsm.Judgement) {
		ops = append(ops, &fsm.Judge{Job: d.job.ID, Node: node, Judgement: judgement})
	}
	for _, aside := range farm.SetAside {
		delete(d.ceilings, aside.Node)
	}
	if len(d.ceilings) == 0 && d.board.settled { // better the failures than a farm that never ends
		for _, aside := range farm.SetAside {
			decide(aside.Node, fsm.Reinstate)
		}
	}
	for i := range farm.Hands {
		hand := &farm.Hands[i]
		age := d.board.now.Sub(d.paces.of(hand).doubtSince)
		if len(hand.Doubtful) == 0 {
			continue
		}
		switch verdict := d.weigh(hand); {
		case verdict == nodeAtFault:
			decide(hand.Node, fsm.BlameNode)
			delete(d.ceilings, hand.Node)
		case verdict == tasksAtFault || age > doubtTime:
			decide(hand.Node, fsm.BlameTasks)
			d.paces.of(hand).doubtSince = time.Time{}
		case verdict == awaitOthers:
			delete(d.ceilings, hand.Node)
			fallthrough
		default:
			undecided = true
		}
	}
	return ops, undecided
}

type verdict uint8

const (
	tryMore verdict = iota
	awaitOthers
	nodeAtFault
	tasksAtFault
)

func (d *dealer) weigh(hand *fsm.Hand) verdict {
	others := d.survey(hand)
	failures := len(hand.Doubtful)
	rate := (float64(others.failed) + 0.5) / float64(others.failed+others.worked+1)
	suspicious := failures >= suspiciousFailures && hand.Rounds >= suspiciousRounds
	exhausted := d.left() == 0 && len(hand.Held) == 0
	switch {
	case d.job.Farm.IsAside(hand.Node):
		return nodeAtFault
	case !others.hopeful:
		return tasksAtFault
	case suspicious && others.worked > 0 && math.Pow(rate, float64(failures)) < chance:
		return nodeAtFault
	case suspicious && others.untried:
		return awaitOthers
	case exhausted, suspicious && rate > 0.25:
		return tasksAtFault
	}
	return tryMore
}

// evidence is how a farm's tasks are faring on the other nodes.
type evidence struct {
	// The counts are from nodes on which something has worked, so that two bad
	// nodes do not vouch for each other. A task that runs on has worked.
	worked, failed int
	hopeful        bool // some node is not in a series of failures
	untried        bool // some node has tasks, and no outcome yet
}

func (d *dealer) survey(suspect *fsm.Hand) (e evidence) {
	for i := range d.job.Farm.Hands {
		hand := &d.job.Farm.Hands[i]
		if hand == suspect || d.job.Farm.IsAside(hand.Node) {
			continue
		}
		worked := hand.Succeeded
		for _, held := range hand.Held {
			if held.Started != 0 && d.board.now.Sub(time.Unix(0, held.Started)) > fsm.QuickFailure {
				worked++
			}
		}
		if worked > 0 {
			e.worked, e.failed = e.worked+worked, e.failed+hand.Failed
		}
		untried := worked+hand.Failed == 0 && len(hand.Held) > 0
		e.untried = e.untried || untried
		e.hopeful = e.hopeful || untried || worked > 0 && len(hand.Doubtful) == 0
	}
	return e
}
