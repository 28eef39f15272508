package main

import (
	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/node"
)

func pmixServerCommand() *cobra.Command {
	return &cobra.Command{Use: node.PMIxCommand, Hidden: true, RunE: func(*cobra.Command, []string) error { return node.RunPMIx() }}
}
