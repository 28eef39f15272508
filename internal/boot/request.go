package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/clusterdir"
)

const (
	// MaxLocal bounds the nodes started on one host.
	MaxLocal = 1024
	// MinNodeTimeout leaves the lease room for an election.
	MinNodeTimeout = time.Second
)

// Request describes a cluster to bring up. What it leaves out stays as it was
// when the cluster last ran.
type Request struct {
	// Local asks for so many nodes on this host; else Allocation has them, if it has any.
	Local      int
	Allocation alloc.Allocation
	// Slots, Memory and GPUs override the nodes' own.
	Slots  int
	Memory int64
	GPUs   []string

	Launcher    string
	Iface       string
	Port        int
	MinNodes    int // 0 for all
	NodeTimeout time.Duration
	Transient   bool
	Temporary   bool
	// Note is told how a slow start is going.
	Note func(string)

	recovery *recovery
}

// Nodes returns the nodes that the request stands for, given a directory's last settings.
func (r *Request) Nodes(last clusterdir.Settings) (plans []clusterdir.NodePlan, _ error) {
	switch {
	case r.Local > 0:
		for i := range r.Local {
			plans = append(plans, clusterdir.NodePlan{Name: "node" + strconv.Itoa(i), Here: true})
		}
	case len(r.Allocation.Nodes) > 0:
		launcher := r.launcher()
		for _, n := range r.Allocation.Nodes {
			plans = append(plans, plan(n, launcher))
		}
	case len(last.Nodes) > 0 && last.Allocation == "": // a batch job's nodes are not ours once it has ended
		if plans = slices.Clone(last.Nodes); r.recovery != nil {
			plans = r.recovery.nodes(plans)
		}
		for i := 0; r.Launcher != "" && i < len(plans); i++ {
			plans[i].Launcher = "" // the one that is given holds for all
		}
	default:
		host, err := os.Hostname()
		if err != nil {
			return nil, err
		}
		plans = []clusterdir.NodePlan{{Name: host, Here: true}}
	}
	for i := range plans {
		r.override(&plans[i])
	}
	return plans, nil
}

func (r *Request) override(p *clusterdir.NodePlan) {
	if r.Slots > 0 {
		p.Slots, p.CPUs = r.Slots, r.Slots
	}
	if p.Memory = cmp.Or(r.Memory, p.Memory); r.GPUs != nil {
		p.GPUs = r.GPUs
	}
}

// plan starts this host's own node directly, unless Slurm must account for it or the user chose the way.
func plan(n alloc.Node, launcher string) clusterdir.NodePlan {
	_, builtIn := launchers[launcher]
	here := builtIn && launcher != "srun" && n.User == "" && n.Port == 0 && isThisHost(n.Name)
	return clusterdir.NodePlan{Name: n.Name, Slots: n.Slots, CPUs: n.CPUs, User: n.User, SSHPort: n.Port, HetGroup: n.HetGroup, Here: here}
}

var hostname = sync.OnceValue(func() string {
	name, _ := os.Hostname()
	return strings.ToLower(name)
})

// isThisHost goes by the name alone, and never resolves it.
func isThisHost(name string) bool {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.IsLoopback()
	}
	name = strings.ToLower(name)
	return name == "localhost" || name == hostname() || strings.HasPrefix(hostname(), name+".")
}

func (r *Request) launcher() string {
	return cmp.Or(r.Launcher, map[alloc.Scheduler]string{
		alloc.Slurm: "srun", alloc.PBS: "pbsdsh", alloc.Torque: "pbsdsh", alloc.LSF: "blaunch", alloc.GridEngine: "qrsh",
	}[r.Allocation.Scheduler], "ssh")
}

// NeedsSharedDir reports whether the nodes can get the secret only from the cluster directory.
func (r *Request) NeedsSharedDir() bool { return r.Local == 0 && launchers[r.launcher()].noStdin }

// apply turns a directory's last settings into those of the next launch.
func (r *Request) apply(ctx context.Context, s *clusterdir.Settings) (err error) {
	keptNodes := r.Local == 0 && len(r.Allocation.Nodes) == 0 && s.Allocation == ""
	if s.Nodes, err = r.Nodes(*s); err != nil {
		return err
	}
	if r.MinNodes > len(s.Nodes) {
		return fmt.Errorf("--min-nodes is %d, but there are only %d nodes", r.MinNodes, len(s.Nodes))
	}
	if keptNodes {
		s.Launcher, s.Iface, s.Port = cmp.Or(r.Launcher, s.Launcher, "ssh"), cmp.Or(r.Iface, s.Iface), cmp.Or(r.Port, s.Port)
	} else {
		s.Launcher, s.Iface, s.Port = r.launcher(), r.Iface, r.Port
	}
	if s.Allocation = ""; r.Local == 0 && r.Allocation.Scheduler != alloc.None {
		s.Allocation = string(r.Allocation.Scheduler)
	}
	remote := slices.ContainsFunc(s.Nodes, func(p clusterdir.NodePlan) bool { return !p.Here })
	if r.Local > 0 {
		s.Iface = ""
	}
	s.Loopback = !remote && s.Allocation == "" && s.Iface == ""
	if s.Port != 0 && !remote && len(s.Nodes) > 1 {
		return errors.New("--port cannot be used for several nodes on one host")
	}
	deadline := Deadline(ctx)
	for i := range s.Nodes {
		if err := clusterdir.CheckName(s.Nodes[i].Name); err != nil {
			return err
		}
		s.Nodes[i].Deadline = deadline
	}
	s.Expected, s.Transient, s.Temporary = len(s.Nodes), r.Transient, r.Temporary
	s.NodeTimeout = cmp.Or(r.NodeTimeout, s.NodeTimeout)
	return nil
}

// Deadline returns the end of the batch job that this process is in, in Unix nanoseconds, or 0.
func Deadline(ctx context.Context) int64 {
	end, ok := alloc.Deadline(ctx, os.Getenv, time.Now(), func(ctx context.Context, argv ...string) ([]byte, error) {
		return exec.CommandContext(ctx, argv[0], argv[1:]...).Output()
	})
	if !ok {
		return 0
	}
	return end.UnixNano()
}
