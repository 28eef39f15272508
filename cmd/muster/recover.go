package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

func recoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "recover", Short: "Bring a cluster back after a majority of its voters is gone for good",
		Long: "Stop the daemons that are left, and start again from the most advanced copy of the state that survives: on their\n" +
			"nodes, unless others are named. Old voters that come back are refused. If they can come back, start them instead.",
		Example: "  muster recover --dir campaign",
	}
	return launchCommand(cmd, func(ctx context.Context, dir clusterdir.Dir, request boot.Request) (boot.Launched, error) {
		launched, err := boot.Recover(ctx, dir, request)
		if err == nil {
			note("writes, submissions and results that were acknowledged after that entry are lost, if there were any, " +
				"and so is output that only the lost nodes held")
		}
		return launched, err
	})
}
