package main

import (
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
)

func TestProgressOfShortAndLongTasks(t *testing.T) {
	job := client.Job{Total: 100, Done: 58, Failed: 2}
	for _, test := range []struct {
		ended int
		in    time.Duration
		want  string
	}{
		{0, time.Hour, "58/100 done, 2 failed"},
		{20, time.Second, "58/100 done, 2 failed, 20.0/s, 2s left"},
		{20, 5 * time.Hour, "58/100 done, 2 failed, 4.0/h, 10h0m0s left"},
	} {
		if got := describeProgress(job, test.ended, test.in); got != test.want {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
