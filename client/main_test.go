package client_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// TestMain gives the examples the cluster that they ask for.
func TestMain(m *testing.M) {
	if err := withCluster(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withCluster(run func()) (err error) {
	dir, err := os.MkdirTemp("", "muster-examples-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	// Built as make builds it, to share that cache.
	muster := filepath.Join(dir, "muster")
	if err := command("env", "CGO_ENABLED=0", "go", "build", "-trimpath", "-o", muster, "../cmd/muster"); err != nil {
		return err
	}
	for name, value := range map[string]string{"MUSTER_DIR": filepath.Join(dir, "cluster"), "XDG_STATE_HOME": dir} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	if err := command(muster, "up", "--local", "3", "--slots", "2"); err != nil {
		return err
	}
	defer func() { err = command(muster, "down") }()
	run()
	return nil
}

func command(argv ...string) error {
	if out, err := exec.Command(argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%q: %w\n%s", argv, err, out)
	}
	return nil
}
