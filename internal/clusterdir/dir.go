// Package clusterdir is the layout of a cluster's directory and of its nodes'
// data directories.
package clusterdir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// Format is the version of the files in a cluster directory.
const Format = 1

// DefaultNodeTimeout is how long a node may be silent before it is lost.
const DefaultNodeTimeout = 30 * time.Second

// Dir is the absolute path of a cluster directory.
type Dir string

// Find returns the directory at path, or if that is empty the one that the
// environment names or implies.
func Find(path string) (Dir, error) {
	if path = cmp.Or(path, os.Getenv("MUSTER_DIR")); path == "" {
		root, err := StateRoot()
		if err != nil {
			return "", err
		}
		path = filepath.Join(root, defaultName())
	}
	path, err := filepath.Abs(path)
	return Dir(path), err
}

// StateRoot returns the parent of the default directories.
func StateRoot() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); state != "" {
		return filepath.Join(state, "muster"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; name a cluster directory with --dir", err)
	}
	return filepath.Join(home, ".local", "state", "muster"), nil
}

// defaultName gives each batch job a cluster of its own.
func defaultName() string {
	env := os.Getenv
	switch {
	case env("SLURM_JOB_ID") != "":
		return "slurm-" + env("SLURM_JOB_ID")
	case env("PBS_JOBID") != "":
		return "pbs-" + env("PBS_JOBID")
	case env("LSB_JOBID") != "":
		return "lsf-" + env("LSB_JOBID") + "." + cmp.Or(env("LSB_JOBINDEX"), "0")
	case env("SGE_ROOT") != "" && env("JOB_ID") != "":
		return "sge-" + env("JOB_ID") + "." + cmp.Or(env("SGE_TASK_ID"), "0")
	case env("CCP_JOBID") != "":
		return "hpcpack-" + env("CCP_JOBID")
	}
	return "default"
}

// Path returns the path of something in the directory.
func (d Dir) Path(elem ...string) string { return filepath.Join(string(d), filepath.Join(elem...)) }

// Settings is what a cluster needs to start again as it was.
type Settings struct {
	Format int `json:"format"`
	// Founder is the only member that may begin the log, so that an empty disk
	// is never taken for a new cluster.
	Founder proc.MemberID `json:"founder"`
	// Epoch rises when history is forked, by a recovery.
	Epoch uint64 `json:"epoch"`
	// Seed is the checkpoint that the epoch's log continues from, within the directory.
	Seed string `json:"seed,omitempty"`
	// Ousted is where the voters last listened that a recovery gave up, with its Unix time.
	Ousted map[string]int64 `json:"ousted_at,omitempty"`
	// FirstVpid plus its place in Nodes is the vpid of a node that is new to the
	// cluster, so that the order in which they join does not place ranks.
	FirstVpid   int           `json:"first_vpid,omitempty"`
	Launch      uint64        `json:"launch"`
	NodeTimeout time.Duration `json:"node_timeout_ns"`
	Nodes       []NodePlan    `json:"nodes,omitempty"`
	// Expected is how many Nodes there are, for daemons, which are not given the list.
	Expected int `json:"expected,omitempty"`
	// Allocation names the batch job or step that the nodes came from, if any.
	Allocation string `json:"allocation,omitempty"`
	// Launcher is how hosts are reached: one of boot's names, or a command.
	Launcher string `json:"launcher,omitempty"`
	Iface    string `json:"iface,omitempty"`
	Port     int    `json:"port,omitempty"`
	// Loopback keeps a cluster whose nodes are all on one host off the network.
	Loopback bool `json:"loopback,omitempty"`
	// Transient clusters serve one command, and end with its job.
	Transient bool `json:"transient,omitempty"`
	// Temporary directories are removed when their cluster ends.
	Temporary bool `json:"temporary,omitempty"`
}

// OustFor is how long after a recovery the voters that it gave up are called on, at most.
const OustFor = 7 * 24 * time.Hour

// Place returns the index in Nodes of the node with that name, or -1.
func (s Settings) Place(name string) int {
	return slices.IndexFunc(s.Nodes, func(p NodePlan) bool { return p.Name == name })
}

// NodePlan is a node that `up` starts. Zero counts stand for the host's cores.
type NodePlan struct {
	Name   string   `json:"name"`
	Slots  int      `json:"slots"`
	CPUs   int      `json:"cpus"`
	Memory int64    `json:"memory,omitempty"`
	GPUs   []string `json:"gpus,omitempty"`
	// Deadline is the end of the allocation, in Unix nanoseconds.
	Deadline int64 `json:"deadline,omitempty"`
	// Here is set for a node on the launcher's own host. The rest says how to reach any other.
	Here     bool   `json:"here,omitempty"`
	User     string `json:"user,omitempty"`
	SSHPort  int    `json:"ssh_port,omitempty"`
	HetGroup int    `json:"het_group,omitempty"`
	Launcher string `json:"launcher,omitempty"` // in place of the cluster's
}

// Secret reads the cluster's secret. The error is fs.ErrNotExist if the
// directory holds no cluster.
func (d Dir) Secret() (transport.Secret, error) {
	text, err := os.ReadFile(d.Path("secret"))
	if err != nil {
		return transport.Secret{}, err
	}
	secret, err := transport.ParseSecret(string(text))
	if err != nil {
		return secret, fmt.Errorf("%s: %w", d.Path("secret"), err)
	}
	return secret, nil
}

// Settings reads the settings. A directory that holds only a copy of the
// secret, for joining, has the defaults.
func (d Dir) Settings() (Settings, error) {
	settings := Settings{Format: Format, Epoch: 1, NodeTimeout: DefaultNodeTimeout}
	err := readJSON(d.Path("cluster.json"), &settings)
	if errors.Is(err, fs.ErrNotExist) {
		return settings, nil
	}
	return settings, cmp.Or(checkFormat(string(d), settings.Format), err)
}

// checkFormat outranks an error in decoding, as a newer format may have changed any other field.
func checkFormat(path string, format int) error {
	if format > Format {
		return fmt.Errorf("%s is in format %d, from a newer version of Muster; this one reads up to format %d", path, format, Format)
	}
	return nil
}

// SaveSettings replaces the settings.
func (d Dir) SaveSettings(settings Settings) error {
	return writeJSON(d.Path("cluster.json"), settings, durable)
}

// Create makes the directory a new cluster's, with these settings. The secret
// is written last, since that is what others look for.
func (d Dir) Create(settings Settings) error {
	if err := d.SaveSettings(settings); err != nil {
		return err
	}
	return d.SaveSecret(transport.NewSecret())
}

// SeedPath returns the path of the settings' seed, or "" if there is none.
func (d Dir) SeedPath(settings Settings) string {
	if settings.Seed == "" {
		return ""
	}
	return d.Path(settings.Seed)
}

// SaveSecret stores the cluster's secret, and what is derived from it.
func (d Dir) SaveSecret(secret transport.Secret) error {
	return cmp.Or(d.SaveWebCredentials(secret), writeFile(d.Path("secret"), []byte(secret.Reveal()+"\n"), durable))
}

// SaveWebCredentials writes what a client of the HTTP interface needs, unless it is there.
func (d Dir) SaveWebCredentials(secret transport.Secret) error {
	token := []byte(secret.ReadToken())
	if info, err := os.Stat(d.Path("ca.pem")); err == nil && info.Size() > 0 {
		if saved, _ := os.ReadFile(d.Path("read-token")); bytes.Equal(saved, token) {
			return nil
		}
	}
	authority, err := secret.Authority()
	if err != nil {
		return err
	}
	return cmp.Or(writeFile(d.Path("ca.pem"), authority, volatile), writeFile(d.Path("read-token"), token, volatile))
}

// Lock makes the directory if need be, and takes the right to start its cluster.
func (d Dir) Lock(wait time.Duration) (*os.File, error) {
	if err := makePrivate(string(d)); err != nil {
		return nil, err
	}
	return lock(d.Path("launch.lock"), syscall.LOCK_EX, wait)
}

// Use keeps a transient cluster up until the file is closed or its holder dies.
func (d Dir) Use() (*os.File, error) {
	if err := makePrivate(string(d)); err != nil {
		return nil, err
	}
	return lock(d.Path("use.lock"), syscall.LOCK_SH, time.Second)
}

// InUse reports whether anyone holds the result of Use.
func (d Dir) InUse() bool {
	file, err := lock(d.Path("use.lock"), syscall.LOCK_EX, 0)
	if err == nil {
		_ = file.Close()
	}
	return errors.Is(err, ErrLocked)
}

// MarkStopped tells the daemons of a launch, late starters too, to exit.
func (d Dir) MarkStopped(launch uint64) error {
	if d.StoppedLaunch() >= launch {
		return nil
	}
	return writeFile(d.Path("stopped"), fmt.Appendln(nil, launch), volatile)
}

// StoppedLaunch returns the last launch that was stopped, or 0.
func (d Dir) StoppedLaunch() uint64 {
	launch, _ := d.readStopped()
	return launch
}

func (d Dir) readStopped() (uint64, error) {
	text, err := os.ReadFile(d.Path("stopped"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	launch, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64) // a power cut may have emptied it
	return launch, err
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON[T any](path string, value T, how durability) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(path, append(text, '\n'), how)
}
