package keeper

import (
	"bufio"
	"fmt"
	"testing"

	"github.com/muster-hpc/muster/fsm"
)

// inMPI returns a rig that runs two of job 1's three ranks, which have begun to use PMI.
func inMPI(t *testing.T) *rig {
	r := newRig(t)
	r.order(job(1))
	r.send(1, fsm.Spec{}, 0, 0, 1)
	r.expectNews(0, "started [1 2]")
	for _, p := range []*fakeProcess{r.process(1), r.process(2)} {
		p.say("cmd=init pmi_version=1 pmi_subversion=1")
		must(bufio.NewReader(p.pmi).ReadString('\n'))
	}
	return r
}

func (p *fakeProcess) say(request string) { must(fmt.Fprintln(p.pmi, request)) }

func TestAbortIsReportedBeforeTheExitThatFollows(t *testing.T) {
	for range 20 {
		r := inMPI(t)
		r.process(1).say("cmd=abort exitcode=42")
		r.process(1).exit(137)
		r.expectNews(1, "failed 42: rank 0 on n called MPI_Abort with code 42", "rank 0 exited 42")
	}
}

func TestAbortOfALivingRankIsReported(t *testing.T) {
	r := inMPI(t)
	r.process(1).say("cmd=abort exitcode=256")
	r.expectNews(1, "failed 1: rank 0 on n called MPI_Abort with code 256")
}

func TestExitInAFenceIsReported(t *testing.T) {
	r := inMPI(t)
	r.process(1).say("cmd=barrier_in")
	r.process(1).exit(3)
	r.expectNews(1, "rank 0 exited 3")
}

func TestBrokenPipeYieldsToItsCause(t *testing.T) {
	r := inMPI(t)
	r.process(1).exit(141)
	<-r.part(job(1).Run).local[0].served // the keeper has seen that
	r.process(2).exit(3)
	r.expectNews(1, "rank 1 exited 3")
	r.order(PartOrder{Run: job(1).Run, Stop: true})
	r.expectNews(2, "rank 0 exited 141", "finished")
}
