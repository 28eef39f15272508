package main

import (
	"context"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/clusterdir"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/web"
	"github.com/muster-hpc/muster/proc"
)

func webCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "web", Short: "Serve a dashboard on loopback, and print the link that opens it",
		Long: "Serve a dashboard on loopback until interrupted, and print the link that opens it.\n" +
			"The link works once: the browser that opens it keeps access, and no other gets any.",
		Example: "  muster web\n  muster web --listen 8080   # for ssh -L 8080:127.0.0.1:8080",
	}
	listen := cmd.Flags().String("listen", "0", "the `port`, or a loopback address and port; 0 is any that is free")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		ctx, stop := untilInterrupted(ctx)
		defer stop()
		dir, err := clusterdir.Find(in.dir)
		if err != nil {
			return err
		}
		session, err := connect.Open(ctx, dir, in.via)
		if err != nil {
			return err
		}
		defer session.Close()
		listener, err := web.ListenLoopback(*listen)
		if err != nil {
			return fmt.Errorf("--listen: %w", err)
		}
		defer listener.Close()
		return serveDashboard(ctx, listener, in.json, web.Source{
			Queries: session.Queries(), Why: in.Why,
			Logs: func(ctx context.Context, name proc.Name, stdout, stderr io.Writer) error {
				_, err := in.Logs(ctx, name.Job, client.Streams{Stdout: stdout, Stderr: stderr, Rank: &name.Rank, Earlier: true})
				return err
			},
		})
	})
}

func serveDashboard(ctx context.Context, listener net.Listener, asJSON bool, source web.Source) (err error) {
	handler, entry := web.Dashboard(source)
	if link := "http://" + listener.Addr().String() + entry; asJSON {
		err = printJSON(map[string]string{"url": link})
	} else {
		_, err = fmt.Println(link)
	}
	if err != nil {
		return err
	}
	note("the link works once; the dashboard is served until you interrupt this")
	server, ended := web.Start(listener, handler)
	defer server.Close()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return nil
	}
}
