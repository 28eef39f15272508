package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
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
	hosts   []string
	after   string
	detach  bool
}

func (f *submitFlags) register(cmd *cobra.Command) {
	f.common.register(cmd)
	f.cluster.register(cmd)
	flags := cmd.Flags()
	flags.SetInterspersed(false) // what follows the command is the command's
	flags.StringVar(&f.options.Name, "name", "", "the job's `name`")
	flags.StringSliceVar(&f.hosts, "host", nil, "use only these `nodes`, each as NAME or NAME:SLOTS")
	flags.Var(&duration{value: &f.options.Timeout}, "timeout", "the time limit")
	flags.Var(&duration{&f.options.Grace, time.Millisecond}, "grace", "the time between SIGTERM and SIGKILL (default 5s)")
	flags.StringVar(&f.after, "after", "", "start once this `job` has succeeded")
	flags.BoolVar(&f.detach, "detach", false, "print the job's id and return")
}

func (f *submitFlags) jobOptions() (options client.JobOptions, err error) {
	options = f.options
	for _, text := range f.hosts {
		name, slots, limited := strings.Cut(text, ":")
		host := client.Host{Name: name}
		if host.Slots, err = strconv.Atoi(slots); limited && (err != nil || host.Slots < 1) {
			return options, fmt.Errorf("--host %s: the slots must be a positive number", text)
		}
		options.Hosts = append(options.Hosts, host)
	}
	if err = nil; f.after != "" {
		options.After, err = proc.ParseJobID(f.after)
	}
	return options, err
}

// submit sends a job to the running cluster, or to one that lasts as long as
// the job does, and then follows it unless it is detached.
func (f *submitFlags) submit(ctx context.Context, submit func(context.Context, *client.Client) (proc.JobID, error), streams client.Streams) error {
	interrupts := catchInterrupts()
	return f.withCluster(ctx, interrupts, func(c *client.Client) error {
		id, err := submit(ctx, c)
		switch {
		case err != nil:
			return err
		case f.detach && f.json:
			return printJSON(map[string]proc.JobID{"id": id})
		case f.detach:
			_, err = fmt.Println(id)
			return err
		}
		return attach(ctx, c, id, streams, interrupts)
	})
}

func (f *submitFlags) withCluster(ctx context.Context, interrupts <-chan os.Signal, use func(*client.Client) error) error {
	request, err := f.cluster.request()
	if err != nil {
		return err
	}
	if request.Nodes == nil {
		c, err := client.Dial(ctx, client.Config{Dir: f.dir, Via: f.via})
		if err == nil {
			defer c.Close()
			return use(c)
		}
		if dir, _ := clusterdir.Find(f.dir); !errors.Is(err, client.ErrNoCluster) || boot.Running(ctx, dir) {
			return err
		}
	}
	request.Transient, request.Temporary = true, f.dir == "" && os.Getenv("MUSTER_DIR") == ""
	path := f.dir
	if request.Temporary {
		if f.detach {
			return errors.New("--detach needs a running cluster, or a --dir to start one in")
		}
		if path, err = os.MkdirTemp("", "muster-"); err != nil {
			return err
		}
		defer func() { _ = disk.RemoveTree(path) }()
	}
	dir, err := clusterdir.Find(path)
	if err != nil {
		return err
	}
	return f.withOwnCluster(ctx, dir, request, interrupts, use)
}

func (f *submitFlags) withOwnCluster(ctx context.Context, dir clusterdir.Dir, request boot.Request, interrupts <-chan os.Signal, use func(*client.Client) error) error {
	holding, err := dir.Use()
	if err != nil {
		return err
	}
	defer holding.Close()
	starting, stop := untilInterrupted(ctx)
	_, err = boot.Up(starting, dir, request)
	stop()
	if err != nil && len(interrupts) > 0 {
		return interruptedBy(<-interrupts)
	} else if err != nil {
		return err
	}
	c, err := client.Dial(ctx, client.Config{Dir: string(dir), Via: f.via})
	if err == nil {
		defer c.Close()
		err = use(c)
		// With work left, a detached job or someone else's, it stops by itself later.
		if status, statusErr := c.Status(ctx); !request.Temporary && statusErr == nil && !status.Stale && status.Pending+status.Running > 0 {
			return err
		}
	}
	if _, downErr := boot.Down(ctx, dir); downErr != nil {
		note("%v", downErr)
	}
	return err
}
