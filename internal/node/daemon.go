package node

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os/exec"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/transport"
)

// RunDaemon makes this process the daemon of the keeper that started it.
// Ending ctx asks the whole node to leave.
func RunDaemon(ctx context.Context, version string, log *slog.Logger) error {
	link, err := openLink(linkFD, nil)
	if err != nil {
		return fmt.Errorf("only a keeper can start a daemon; use `muster daemon`: %w", err)
	}
	always := context.WithoutCancel(ctx)
	options, err := methodOptions.Call(always, link, transport.None{})
	if err != nil {
		return err
	}
	var network transport.Network = transport.TCP{}
	if options.Settings.Loopback { // the only kind of cluster that chaos tests may break
		network = &transport.Severable{Network: network}
	}
	secret, err := options.Dir.Secret()
	if options.Protocol != transport.Version {
		err = fmt.Errorf("%s speaks protocol version %d, but the running keeper %d; put the old one back, or use `muster down` and `up`", Executable(), transport.Version, options.Protocol)
	}
	var d *daemon.Daemon
	if err == nil {
		d, err = daemon.Start(daemon.Config{
			Options: options, Network: network, Clock: keeper.BootClock, Link: link, Log: log, Version: version, Replaceable: replaceable,
			Orphaned: func() {
				if err := CleanUp(Owner(secret, options.Name)); err != nil {
					log.Warn("clean up after the keeper", "error", err)
				}
			},
		})
	}
	if err != nil {
		_, err = methodStarted.Call(always, link, err.Error()) // the keeper tells the user
		return err
	}
	// If the keeper is gone these fail, and Run deals with that.
	_, _ = methodStarted.Call(always, link, "")
	stay := context.AfterFunc(ctx, func() { _, _ = keeper.Leave.Call(always, link, transport.None{}) })
	defer stay() // ctx also ends as this process does, which is no reason for the node to go
	return d.Run(always)
}

// replaceable refuses an executable that does not run, or could not work beside this one.
func replaceable(ctx context.Context) error {
	var found struct{ Protocol, Format int }
	out, err := exec.CommandContext(ctx, Executable(), "version", "--json").Output()
	if err = cmp.Or(err, json.Unmarshal(out, &found)); err != nil {
		return fmt.Errorf("%s does not run as Muster: %w", Executable(), err)
	}
	if found.Protocol != transport.Version || found.Format != fsm.Format {
		return fmt.Errorf("%s has protocol %d and format %d, and the cluster %d and %d; changing those takes `muster down` and `up`",
			Executable(), found.Protocol, found.Format, transport.Version, fsm.Format)
	}
	return nil
}
