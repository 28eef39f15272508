package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/disk"
	"github.com/muster-hpc/muster/proc"
)

// submitFlags is what the commands that submit a job share.
type submitFlags struct {
	common
	cluster clusterFlags
	options client.JobOptions
	after   string
	detach  bool
}

func (f *submitFlags) register(cmd *cobra.Command) {
	f.common.register(cmd)
	f.cluster.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command is the command's
	flags.StringVar(&f.options.Name, "name", "", "the job's `name`")
	flags.Var(&duration{value: &f.options.Timeout}, "timeout", "the time limit")
	flags.Var(&duration{&f.options.Grace, time.Millisecond}, "grace", "the time between SIGTERM and SIGKILL (default 5s)")
	flags.StringVar(&f.after, "after", "", "start once this `job` has succeeded")
	flags.BoolVar(&f.detach, "detach", false, "print the job's id and return")
}

func (f *submitFlags) jobOptions() (options client.JobOptions, err error) {
	options = f.options
	if f.after != "" {
		options.After, err = proc.ParseJobID(f.after)
	}
	return options, err
}

// session is a cluster that a job is about to be sent to.
type session struct {
	*client.Client
	// named is the hosts that the flags or the allocation name. They restrict
	// the job, unless they are what the cluster was started on.
	named    alloc.Allocation
	restrict bool
	// suspends is set if the cluster ends with this command and can be resumed.
	suspends bool
	// timeLimit is the job's, if the cluster ends with this command.
	timeLimit time.Duration
	// afterwards says what asking about the job will take, if the cluster ends with this command.
	afterwards string
	dirFlag    string
}

// noteHowToAsk follows the commands that a summary suggests. As they stand they
// could reach another cluster, which has other jobs of the same numbers.
func (s session) noteHowToAsk() {
	if s.afterwards != "" {
		note("%s", s.afterwards)
	}
	given, _ := clusterdir.Find(s.dirFlag)
	if usual, _ := clusterdir.Find(""); given != usual {
		note("Give them --dir %s.", given)
	}
}

// submit sends a job to the running cluster, or to one that lasts as long as
// the job does, and then follows it unless it is detached.
func (f *submitFlags) submit(ctx context.Context, submit func(context.Context, session) (proc.JobID, error), streams client.Streams) error {
	interrupts := catchInterrupts()
	return f.withCluster(ctx, interrupts, func(s session) error {
		id, err := submit(ctx, s)
		switch {
		case err != nil:
			return err
		case f.detach && f.json:
			return printJSON(map[string]proc.JobID{"id": id})
		case f.detach:
			_, err = fmt.Println(id)
			return err
		}
		return attach(ctx, s, id, streams, interrupts)
	})
}

func (f *submitFlags) withCluster(ctx context.Context, interrupts <-chan os.Signal, use func(session) error) (err error) {
	s := session{restrict: true, dirFlag: f.dir}
	if err = f.cluster.check(); err == nil && f.cluster.given() {
		s.named, err = f.cluster.named(ctx)
	}
	if err != nil {
		return err
	}
	if f.cluster.local == 0 {
		if s.Client, err = client.Dial(ctx, client.Config{Dir: f.dir, Via: f.via}); err == nil {
			defer s.Close()
			return use(s)
		}
		if dir, _ := clusterdir.Find(f.dir); !errors.Is(err, client.ErrNoCluster) || boot.Running(ctx, dir) {
			return err
		}
	}
	request, err := f.cluster.request(ctx)
	if err != nil {
		return err
	}
	if f.cluster.local == 0 {
		s.named, s.restrict = request.Allocation, false
	}
	request.Transient, request.Temporary = true, f.dir == "" && os.Getenv("MUSTER_DIR") == ""
	path := f.dir
	if s.suspends = !request.Temporary; request.Temporary {
		if f.detach {
			return errors.New("--detach needs a running cluster, or a --dir to start one in")
		}
		if path, err = temporaryDir(request.NeedsSharedDir()); err != nil {
			return err
		}
		defer func() { _ = disk.RemoveTree(path) }()
	}
	dir, err := clusterdir.Find(path)
	if err != nil {
		return err
	}
	if s.afterwards = "This cluster is temporary and ends now; with --dir, a farm is kept for those commands."; s.suspends {
		s.afterwards = fmt.Sprintf("This cluster stops when its jobs end; `muster up --dir %s` brings it back for those commands.", dir)
	}
	return f.withOwnCluster(ctx, dir, request, interrupts, func(c *client.Client) error {
		s.Client, s.timeLimit = c, f.options.Timeout
		return use(s)
	})
}

// temporaryDir takes the home directory to be shared, and the usual place not.
func temporaryDir(shared bool) (path string, err error) {
	if shared {
		if path, err = clusterdir.StateRoot(); err == nil {
			err = os.MkdirAll(path, 0o700)
		}
	}
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(path, "muster-")
}

func (f *submitFlags) withOwnCluster(ctx context.Context, dir clusterdir.Dir, request boot.Request, interrupts <-chan os.Signal, use func(*client.Client) error) error {
	holding, err := dir.Use()
	if err != nil {
		return err
	}
	defer holding.Close()
	starting, stop := untilInterrupted(ctx)
	launched, err := boot.Up(starting, dir, request)
	stop()
	if err != nil && len(interrupts) > 0 {
		return interruptedBy(<-interrupts)
	} else if err != nil {
		return err
	}
	c, err := client.Dial(ctx, client.Config{Dir: string(dir), Via: f.via})
	if err == nil {
		defer c.Close()
		// With work left, a detached job or someone else's, it stops by itself later.
		if err = use(c); !request.Temporary && !errors.Is(err, errSuspended) && !errors.Is(err, errOutOfTime) {
			if status, statusErr := c.Status(ctx); statusErr == nil && !status.Stale && status.Pending+status.Running > 0 {
				return err
			}
		}
	}
	if downErr := launched.Down(ctx); downErr != nil {
		note("%v", downErr)
	}
	return err
}
