package boot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/node"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// ErrStopped means that the launch which a node was started for is already over.
var ErrStopped = errors.New("the cluster was stopped before this node had started")

// Invitation is all that a node needs, for its stdin.
type Invitation struct {
	Dir      clusterdir.Dir
	Secret   string
	Settings clusterdir.Settings
	Plan     clusterdir.NodePlan
	Place    int // in Settings.Nodes
}

func (i Invitation) encode() []byte {
	i.Settings.Nodes = nil
	encoded, _ := json.Marshal(i) // plain data
	return append(encoded, '\n')
}

// ReadInvitation reads an invitation, and readies a cluster directory on this host for it.
func ReadInvitation(r io.Reader) (i Invitation, _ error) {
	if err := json.NewDecoder(io.LimitReader(r, 1<<20)).Decode(&i); err != nil {
		return i, errors.New("no invitation on stdin; the launcher must pass its stdin on")
	}
	secret, err := transport.ParseSecret(i.Secret)
	if err != nil {
		return i, err
	}
	// The same path may be out of bounds here, or hold some other cluster.
	if err = i.settleIn(secret); err != nil {
		root, rootErr := clusterdir.StateRoot()
		if rootErr != nil {
			return i, err
		}
		i.Dir = clusterdir.Dir(filepath.Join(root, secret.Cluster()))
		err = i.settleIn(secret)
	}
	if err == nil && i.Dir.StoppedLaunch() >= i.Settings.Launch {
		err = ErrStopped
	}
	return i, err
}

func (i *Invitation) settleIn(secret transport.Secret) error {
	found, err := i.Dir.Secret()
	switch {
	case err == nil && found.Cluster() != secret.Cluster():
		return fmt.Errorf("%s holds another cluster", i.Dir)
	case err == nil && i.Dir.Launch(i.Settings.Launch).Visible():
		return nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	}
	lock, err := i.Dir.Lock(formTime)
	if err != nil {
		return err
	}
	defer lock.Close()
	for _, contact := range i.Dir.Contacts() {
		if !contact.Keeper.Local() && contact.Launch < i.Settings.Launch {
			_ = i.Dir.RemoveContact(contact.Name) // at worst it is dialled in vain
		}
	}
	// This copy must never pass for a cluster that has yet to be founded.
	settings := i.Settings
	settings.Founder = cmp.Or(settings.Founder, "elsewhere")
	return cmp.Or(i.Dir.SaveSettings(settings), i.Dir.SaveSecret(secret))
}

// Invited returns the invitation that a shared directory holds for a node of a launch.
func Invited(dir clusterdir.Dir, name string, launch uint64) (Invitation, error) {
	settings, err := dir.Settings()
	place := settings.Place(name)
	switch {
	case err != nil:
		return Invitation{}, err
	case settings.Launch == 0:
		return Invitation{}, fmt.Errorf("%s is not there on this host; with this launcher it must be on a shared file system", dir)
	case dir.StoppedLaunch() >= launch || settings.Launch != launch || place < 0:
		return Invitation{}, ErrStopped
	}
	return Invitation{Dir: dir, Settings: settings, Plan: settings.Nodes[place], Place: place}, nil
}

// Options returns the options of the node that is invited.
func (i *Invitation) Options() daemon.Options {
	p := i.Plan
	options := daemon.Options{
		Dir: i.Dir, Settings: i.Settings, Name: p.Name, Vpid: new(proc.Vpid(i.Settings.FirstVpid + i.Place)), Iface: i.Settings.Iface, Port: i.Settings.Port,
		Slots: p.Slots, CPUs: p.CPUs, Memory: p.Memory, GPUs: p.GPUs, Deadline: p.Deadline,
	}
	if !p.Here {
		options.Aliases, options.ReachedAt = HostAlias(p.Name), reachedAt()
	}
	return options
}

// HostAlias returns the host's own name, if that is not the node's.
func HostAlias(name string) []string {
	if own, err := os.Hostname(); err == nil && !strings.EqualFold(own, name) {
		return []string{own}
	}
	return nil
}

// reachedAt returns the address that ssh came in on. Slurm's nodes on one host, as in tests, are reached on loopback.
func reachedAt() string {
	if name := os.Getenv("SLURMD_NODENAME"); name != "" {
		if from := os.Getenv("SLURM_LAUNCH_NODE_IPADDR"); strings.HasPrefix(from, "127.") && !isThisHost(name) {
			return "127.0.0.1"
		}
		return ""
	}
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 && !isThisHost(fields[2]) {
		return fields[2]
	}
	return ""
}

// Detach starts the invited node in the background, so that the login that
// brought the invitation can end, and returns once it is listening.
func (i *Invitation) Detach(ctx context.Context) error {
	c, err := spawn([]string{node.Executable(), "daemon", "--invited"}, nil, i.encode(), i.Dir.Node(i.Plan.Name).LogFile())
	if err != nil {
		return err
	}
	contact, err := c.awaitContact(ctx, i.Dir, i.Plan.Name, i.Settings.Launch)
	switch {
	case errors.Is(err, errExited):
		return errors.New(c.lastWords())
	case err != nil:
		_ = c.Signal(syscall.SIGTERM)
	default:
		AnnounceContact(contact)
	}
	return err
}
