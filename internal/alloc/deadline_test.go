package alloc

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestDeadline(t *testing.T) {
	now := time.Date(2030, 1, 2, 12, 0, 0, 0, time.UTC) // 1893585600
	nodefile := tempFile(t, "a\n")
	if err := os.Chtimes(nodefile, now, now.Add(-10*time.Minute)); err != nil {
		t.Fatal(err)
	}
	const (
		slurm, squeue = "SLURM_JOB_ID=7;", "squeue -h -o %L -j 7"
		pbs, qstat    = "PBS_JOBID=7.head;", "qstat -f 7.head"
		lsf, bjobs    = "LSB_JOBID=7;", "bjobs -noheader -o time_left 7"
		sge, qstatJ   = "JOB_ID=7;SGE_ROOT=/opt/sge;", "qstat -j 7"
	)
	for _, c := range []struct{ env, command, output, want string }{
		{},
		{env: slurm + "SLURM_JOB_END_TIME=1893589200", want: "1h0m0s"},
		{env: slurm + "SLURM_JOB_END_TIME=1925121600"},
		{env: "SLURM_JOB_ID=--help"},
		{slurm, squeue, "1-02:03:04\n", "26h3m4s"},
		{slurm, squeue, "UNLIMITED\n9:00\n4:30\n", "4m30s"},
		{slurm, squeue, "UNLIMITED\n", ""},
		{slurm, squeue, "", ""},
		{slurm, squeue, "9999999999-00:00:00", ""},
		{slurm + "SLURM_ARRAY_JOB_ID=7;SLURM_ARRAY_TASK_ID=3", squeue + "_3", "0:05", "5s"},
		{env: pbs + "PBS_WALLTIME=3600", want: "1h0m0s"},
		{env: pbs + "PBS_WALLTIME=3600;PBS_NODEFILE=" + nodefile, want: "50m0s"},
		{pbs, qstat, "Job Id: 7.head\n    stime = Wed Jan  2 11:00:00 2030\n    Resource_List.walltime = 48:00:00\n", "47h0m0s"},
		{pbs, qstat, " resources_used.walltime = 00:20:00\n Resource_List.walltime = 01:00:00\n", "40m0s"},
		{pbs, qstat, " Walltime.Remaining = 90\n", "1m30s"},
		{pbs, qstat, " stime = Wed Jan  2 11:00:00 2030\n", ""},
		{lsf, bjobs, "1:30 L\n", "1h30m0s"},
		{lsf + "LSB_JOBINDEX=2", bjobs + "[2]", "0:5 L\n", "5m0s"},
		{lsf, bjobs, "1:30 E\n", ""},
		{lsf, bjobs, "-\n", ""},
		{sge + "PE_HOSTFILE=" + nodefile, qstatJ, "hard resource_list:  h_vmem=1G,h_rt=3600\n", "50m0s"},
		{sge, qstatJ, "hard_resource_list: s_rt=1:50:00,h_rt=7200\nstart_time    1:  01/02/2030 11:00:00.000\n", "50m0s"},
		{sge, qstatJ, "hard resource_list: h_rt=INFINITY\n", ""},
	} {
		ran := ""
		end, ok := Deadline(t.Context(), envOf(c.env).get, now, func(_ context.Context, argv ...string) ([]byte, error) {
			if ran = strings.Join(argv, " "); c.output == "" {
				return nil, errors.New("no such command")
			}
			return []byte(c.output), nil
		})
		got := ""
		if ok {
			got = end.Sub(now).String()
		}
		if got != c.want || ran != c.command {
			t.Errorf("%s, %q: ran %q and got %q; want %q and %q", c.env, c.output, ran, got, c.command, c.want)
		}
	}
}

func TestDeadlineGivesUpOnASilentScheduler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, ok := Deadline(t.Context(), envOf("SLURM_JOB_ID=7").get, start, func(ctx context.Context, _ ...string) ([]byte, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		if took := time.Since(start); ok || took != queryTimeout {
			t.Errorf("got %t after %v", ok, took)
		}
	})
}
