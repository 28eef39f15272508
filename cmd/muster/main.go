// Command muster runs MPI jobs and task farms on a cluster that outlives its head.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
)

func main() {
	if os.Getenv("GOGC") == "" {
		paceCollector(time.Now(), usualPercent)
	}
	args := os.Args[1:]
	// Distributions add suffixes, as in mpiexec.muster.
	calledAs, _, _ := strings.Cut(filepath.Base(os.Args[0]), ".")
	mpiexec := (calledAs == "mpiexec" || calledAs == "mpirun") && !fromMuster(args)
	if mpiexec {
		args = append([]string{"run"}, args...)
	}
	root := rootCommand(mpiexec)
	if len(args) > 0 && strings.HasPrefix(args[0], cobra.ShellCompRequestCmd) {
		addCompletions(root)
	}
	root.SetArgs(shieldNegativeNumbers(args))
	os.Exit(report(root.Execute()))
}

// fromMuster recognises the commands that Muster runs itself with, since a copy
// or hard link named mpiexec has no other name to go by.
func fromMuster(args []string) bool {
	cmd, _, err := rootCommand(false).Find(args[:min(len(args), 1)])
	return err == nil && (cmd.Hidden || cmd.Name() == "daemon" && (slices.Contains(args, "--invited") || slices.Contains(args, "--launch")))
}

func rootCommand(mpiexec bool) *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:           "muster",
		Short:         "Run MPI jobs and task farms on a cluster that outlives its head",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Jobs", farmCommand(), runCommand(mpiexec), waitCommand(), attachCommand(), logsCommand(),
		signalCommand(), cancelCommand(), retryCommand(), pruneCommand())
	group("Clusters", upCommand(), downCommand(), daemonCommand(), allocCommand(), nodeCommand(), clustersCommand(), recoverCommand(), chaosCommand())
	group("Asking", statusCommand(), nodesCommand(), jobsCommand(), psCommand(), lookupCommand(), whyCommand(), eventsCommand(),
		webCommand(), kvCommand(), fenceCommand())
	root.AddCommand(daemonProcessCommand(), runTaskCommand(), pmixServerCommand(), fingerprintCommand())
	root.AddCommand(versionCommand())
	return root
}

// exitError ends the command with a status of its own, and perhaps a message.
type exitError struct {
	status  int
	message string
}

func (e exitError) Error() string { return e.message }

// report prints err and returns the exit status that goes with it.
func report(err error) int {
	if err == nil {
		return 0
	}
	if message := strings.TrimSpace(err.Error()); message != "" {
		note("%s", message)
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.status
	}
	if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrConflict) {
		return fsm.StatusFailed
	}
	return fsm.StatusMuster
}

// note tells the user something that is not a result.
func note(format string, args ...any) { fmt.Fprintf(os.Stderr, "muster: "+format+"\n", args...) }
