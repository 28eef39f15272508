package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/transport"
)

// version is set by the linker in a packaged build.
var version string

func ownVersion() string {
	if build, ok := debug.ReadBuildInfo(); ok && version == "" {
		return build.Main.Version
	}
	return version
}

func versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print the version, and those of the protocol and the stored format", Example: "  muster version --json", Args: arguments(0, 0)}
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(*cobra.Command, []string) error { return printVersion(*asJSON) }
	return cmd
}

func printVersion(asJSON bool) error {
	about := struct {
		Version  string `json:"version"`
		Protocol int    `json:"protocol"`
		Format   int    `json:"format"`
		Go       string `json:"go"`
	}{ownVersion(), transport.Version, fsm.Format, runtime.Version()}
	if asJSON {
		return printJSON(about)
	}
	_, err := fmt.Printf("muster %s (protocol %d, format %d, %s)\n", about.Version, about.Protocol, about.Format, about.Go)
	return err
}
