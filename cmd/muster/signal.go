package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/muster-hpc/muster/proc"
)

func signalCommand() *cobra.Command {
	return clientCommand(&cobra.Command{
		Use: "signal JOB[.RANK] SIG", Short: "Send a signal to a job's processes", Example: "  muster signal 3 USR1", Args: arguments(2, 2),
	}, func(ctx context.Context, in invocation) error {
		name, err := parseTarget(in.args[0])
		if err != nil {
			return err
		}
		signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(in.args[1]), "SIG"))
		if n, err := strconv.Atoi(in.args[1]); err == nil {
			signal = syscall.Signal(n)
		} else if signal == 0 {
			return fmt.Errorf("there is no signal %q; give a name such as USR1, or a number", in.args[1])
		}
		return in.Signal(ctx, name, signal)
	})
}

func cancelCommand() *cobra.Command {
	return jobCommand(&cobra.Command{
		Use: "cancel JOB", Short: "End a job, and wait until its processes are gone", Example: "  muster cancel 3",
	}, func(ctx context.Context, in invocation, id proc.JobID) error {
		if err := in.Cancel(ctx, id); err != nil {
			return err
		}
		_, err := in.Wait(ctx, id)
		return err
	})
}
