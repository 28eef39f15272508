package main

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/boot"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

// hostFlags names hosts.
type hostFlags struct {
	hostfile string
	hosts    []string
	hpcpack  string
	// bareIsOne gives a name without a count in hosts one slot of a running cluster, as mpirun does.
	bareIsOne bool
}

func (f *hostFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.hostfile, "hostfile", "", "a `file` of hosts, as for Open MPI, MPICH or GNU parallel")
	flags.StringArrayVar(&f.hosts, "host", nil, "a `list` of hosts, such as a:2,n[01-16]")
	flags.StringVar(&f.hpcpack, "hpcpack", "", "ask the HPC Pack REST service at this `URL` for nodes")
}

func (f *hostFlags) given() bool { return f.hostfile != "" || f.hosts != nil || f.hpcpack != "" }

func (f *hostFlags) sources() alloc.Sources {
	sources := alloc.Sources{Hostfile: f.hostfile, Host: strings.Join(f.hosts, ","), HPCPack: f.hpcpack}
	if f.hosts != nil && sources.Host == "" {
		sources.Host = "," // given but empty, as from an unset variable, is an error
	}
	return sources
}

// named returns the hosts as they are to a running cluster: whatever this
// process's allocation is, and with all their slots unless a count is given.
func (f *hostFlags) named(ctx context.Context) (alloc.Allocation, error) {
	sources := f.sources()
	sources.BareHostIsWhole = !f.bareIsOne
	sources.Env = func(name string) string {
		if strings.HasPrefix(name, "MUSTER_") {
			return os.Getenv(name)
		}
		return ""
	}
	return alloc.Find(ctx, sources)
}

type allocatedNode struct {
	Name  string `json:"name"`
	Slots int    `json:"slots"`
	CPUs  int    `json:"cpus"`
}

func allocCommand() *cobra.Command {
	var flags common
	var cluster clusterFlags
	cmd := &cobra.Command{
		Use: "alloc", Short: "List the nodes that `up` would use, and start nothing", Args: arguments(0, 0),
		Long:    "List the nodes that `up` would use, and start nothing. A count of 0 stands for the node's cores.",
		Example: "  muster alloc --hostfile hosts --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, plans, err := cluster.plans(cmd.Context(), flags.dir)
			nodes := make([]allocatedNode, len(plans))
			for i, plan := range plans {
				nodes[i] = allocatedNode{plan.Name, plan.Slots, cmp.Or(plan.CPUs, plan.Slots)}
			}
			return table[allocatedNode]{
				header: "NAME\tSLOTS\tCPUS",
				row:    func(n allocatedNode) []string { return []string{n.Name, number(n.Slots), number(n.CPUs)} },
			}.print(all(nodes, err), flags.json)
		},
	}
	flags.register(cmd)
	cluster.register(cmd)
	return cmd
}

// plans returns the nodes that these flags would start in a directory.
func (f *clusterFlags) plans(ctx context.Context, path string) (boot.Request, []clusterdir.NodePlan, error) {
	request, err := f.request(ctx)
	if err != nil {
		return request, nil, err
	}
	var last clusterdir.Settings
	if dir, err := clusterdir.Find(path); err == nil {
		last, _ = dir.Settings() // what cannot be read has no nodes to offer
	}
	plans, err := request.Nodes(last)
	return request, plans, err
}
