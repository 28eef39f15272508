package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/internal/chaos"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

type faultAction func(context.Context, chaos.Target, clusterdir.Contact) error

// faultCommand injects a fault, or undoes the one that struck tells of.
func faultCommand(verb, short string, act faultAction, struck func(chaos.Target, clusterdir.Contact) bool) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NODE|head", Short: short + ", and print the node's name", Example: "  muster chaos " + verb + " node1", Args: arguments(1, 1)}
	if struck != nil {
		cmd.Long = cmd.Short + ". Here `head` means the node that has the fault, since another will have taken its place."
	}
	return dirCommand(cmd, func(ctx context.Context, dir clusterdir.Dir, args []string) error {
		target, err := chaos.Open(dir)
		if err != nil {
			return err
		}
		var node clusterdir.Contact
		if struck != nil {
			node, err = target.FindStruck(ctx, args[0], struck)
		} else {
			node, err = target.Find(ctx, args[0])
		}
		if err == nil {
			err = act(ctx, target, node)
		}
		switch {
		case err != nil:
		case wantsJSON(cmd):
			err = printJSON(map[string]string{"node": node.Name})
		default:
			_, err = fmt.Println(node.Name)
		}
		return err
	})
}

func faultCommands() []*cobra.Command {
	var only, way string
	kill := faultCommand("kill", "Kill a whole node", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error {
		victim := map[string]chaos.Victim{"": chaos.WholeNode, "daemon": chaos.Daemon, "keeper": chaos.Keeper}[only]
		if victim == 0 {
			return fmt.Errorf("--only takes daemon or keeper, not %q", only)
		}
		return t.Kill(ctx, node, victim)
	}, nil)
	kill.Flags().StringVar(&only, "only", "", "kill only its `process`: daemon or keeper")
	partition := faultCommand("partition", "Cut a node off from the others", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error {
		direction := map[string]chaos.Direction{"": chaos.BothWays, "out": chaos.Outward, "in": chaos.Inward}[way]
		if direction == 0 {
			return fmt.Errorf("--one-way takes in or out, not %q", way)
		}
		return t.Partition(ctx, node, direction)
	}, nil)
	partition.Flags().StringVar(&way, "one-way", "", "cut only the connections that go this `way`: in or out")
	var whole bool
	pause := faultCommand("pause", "Freeze a node's daemon", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error {
		return t.Pause(ctx, node, map[bool]chaos.Victim{false: chaos.Daemon, true: chaos.WholeNode}[whole])
	}, nil)
	pause.Flags().BoolVar(&whole, "keeper", false, "freeze its keeper too, so that nothing pauses the node's work")
	return []*cobra.Command{
		kill,
		pause,
		faultCommand("resume", "Thaw a node", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error { return t.Resume(ctx, node) }, chaos.Target.Paused),
		partition,
		faultCommand("heal", "Mend a node's links", func(ctx context.Context, t chaos.Target, node clusterdir.Contact) error { return t.Heal(ctx, node) }, chaos.Target.Partitioned),
	}
}
