package main

import (
	"testing"

	"github.com/spf13/cobra"
)

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(parent *cobra.Command) {
		for _, cmd := range parent.Commands() {
			if !cmd.Hidden && cmd.Example == "" {
				t.Errorf("%s has no example", cmd.CommandPath())
			}
			visit(cmd)
		}
	}
	visit(rootCommand(false))
}
