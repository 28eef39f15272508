package boot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/daemon"
)

// FingerprintCommand is the argument with which this executable prints its Fingerprint.
const FingerprintCommand = "fingerprint"

// statusNoExecutable is how the remote script says that the host lacks this version.
const statusNoExecutable = 97

const runningExecutable = "/proc/self/exe"

// Fingerprint identifies this executable by its content.
var Fingerprint = sync.OnceValues(func() (string, error) {
	file, err := os.Open(runningExecutable)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return fmt.Sprintf("%.12x", hash.Sum(nil)), err
})

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

// cached is shell code for the directory that holds a host's copy.
func cached(fingerprint string) string {
	return `"${XDG_CACHE_HOME:-$HOME/.cache}"/muster/` + fingerprint
}

// sshCommand runs a script by sh, whatever the login shell. All else is left to the user's configuration.
func sshCommand(plan clusterdir.NodePlan, script string) []string {
	argv := []string{"ssh", "-T", "-x", "-o", "BatchMode=yes"}
	if plan.User != "" {
		argv = append(argv, "-l", plan.User)
	}
	if plan.SSHPort != 0 {
		argv = append(argv, "-p", strconv.Itoa(plan.SSHPort))
	}
	return append(argv, "--", plan.Name, "sh -c "+quote(script))
}

// ssh uses the executable at the same path if it is the same version, and else the host's copy.
func ssh(plan clusterdir.NodePlan, daemon []string) (argv, _ []string, _ error) {
	fingerprint, err := Fingerprint()
	script := fmt.Sprintf(`for m in %s %s/muster; do if [ "$("$m" %s 2>/dev/null </dev/null)" = %s ]; then exec "$m" %s --background; fi; done; uname -sm; exit %d`,
		quote(daemon[0]), cached(fingerprint), FingerprintCommand, fingerprint, strings.Join(daemon[1:], " "), statusNoExecutable)
	return sshCommand(plan, script), nil, err
}

// copyExecutable gives a host this executable. said is the output of the script that found none.
func copyExecutable(ctx context.Context, plan clusterdir.NodePlan, said []string) error {
	if own := "Linux " + daemon.MachineArch(); len(said) > 0 && !slices.Contains(said, own) {
		return fmt.Errorf("it runs %s, and this executable is for %s", said[len(said)-1], own)
	}
	fingerprint, err := Fingerprint()
	if err != nil {
		return err
	}
	file, err := os.Open(runningExecutable)
	if err != nil {
		return err
	}
	defer file.Close()
	// Hosts that share a home may all be copying, so each writes a file of its own and renames it.
	argv := sshCommand(plan, fmt.Sprintf(`umask 077; d=%s; mkdir -p "$d" && t=$(mktemp "$d/new.XXXXXX") && { cat >"$t" && chmod 700 "$t" && "$t" %s >/dev/null && mv -f "$t" "$d/muster" || { rm -f "$t"; exit 1; }; }`,
		cached(fingerprint), FingerprintCommand))
	ctx, cancel := context.WithTimeout(ctx, 5*startTime)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Stdin, cmd.WaitDelay = file, time.Second
	if out, err := cmd.CombinedOutput(); err != nil && !errors.Is(err, exec.ErrWaitDelay) { // a shared ssh connection keeps the pipe
		return fmt.Errorf("copy the executable: %w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}
