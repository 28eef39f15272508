package node

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/muster-hpc/muster/internal/daemon"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/transport"
)

// RunDaemon makes this process the daemon of the keeper that started it.
// Ending ctx asks the whole node to leave.
func RunDaemon(ctx context.Context, log *slog.Logger) error {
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
	var d *daemon.Daemon
	if err == nil {
		d, err = daemon.Start(daemon.Config{
			Options: options, Network: network, Clock: keeper.BootClock, Link: link, Log: log,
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
	context.AfterFunc(ctx, func() { _, _ = keeper.Leave.Call(always, link, transport.None{}) })
	return d.Run(always)
}
