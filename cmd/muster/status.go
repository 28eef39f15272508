package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/internal/alloc"
	"github.com/muster-hpc/muster/internal/notify"
)

const (
	watchEvery  = 500 * time.Millisecond
	watchedRows = 8
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the head, the voters and how many more losses are survivable",
		Example: "  muster status --via node2\n  muster status --watch",
	}
	watch := cmd.Flags().BoolP("watch", "w", false, "keep showing it, with the jobs and the latest events, until interrupted")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		for {
			status, err := in.Status(ctx)
			switch {
			case err != nil:
			case in.json:
				err = printJSON(status)
			case *watch:
				err = redraw(ctx, in, status)
			default:
				if err = describeStatus(ctx, os.Stdout, in, status); status.Stale {
					noteStale()
				}
			}
			if err != nil || !*watch {
				return err
			}
			notify.Pause(ctx, watchEvery, nil)
		}
	})
}

func describeStatus(ctx context.Context, w io.Writer, in invocation, status client.Status) error {
	tolerates, currency := fmt.Sprintf("the loss of %d more", status.Tolerates), fmt.Sprintf("%d behind the head when asked", status.Behind)
	if status.Tolerates == 0 {
		tolerates = "no loss"
	}
	if status.Stale {
		currency = fmt.Sprintf("stale: last known to be current %.0f s ago", status.Contact)
	}
	_, err := fmt.Fprintf(w, "head     %s\nvoters   %s (tolerates %s)\nnodes    %d of %d up, with %d slots%s\njobs     %d running, %d pending\nlog      term %d, entry %d on %s (%s)\n",
		cmp.Or(status.Head, "none"), alloc.FoldHostlist(status.Voters), tolerates, status.NodesUp, status.Nodes, status.Slots, ailingNodes(ctx, in, status),
		status.Running, status.Pending, status.Term, status.Index, status.AnsweredBy, currency)
	return err
}

// ailingNodes names the nodes that are not up. Without a head it would take as
// long again to ask, for states that nobody is keeping current.
func ailingNodes(ctx context.Context, in invocation, status client.Status) (text string) {
	if status.Stale {
		return ""
	}
	nodes, _ := in.Nodes(ctx) // the counts stand without them
	names := map[string][]string{}
	for _, node := range nodes {
		names[node.State] = append(names[node.State], node.Name)
		if node.Trouble != "" && node.State == "up" {
			names["disk trouble"] = append(names["disk trouble"], node.Name)
		}
	}
	for _, state := range []string{"disk trouble", "suspect", "lost", "draining", "left"} {
		if names[state] != nil {
			text += "; " + state + ": " + alloc.FoldHostlist(names[state])
		}
	}
	return text
}

// redraw makes the whole frame before it shows any, so that it does not flicker.
func redraw(ctx context.Context, in invocation, status client.Status) error {
	var frame bytes.Buffer
	out := onScreen(&frame)
	err := describeStatus(ctx, out, in, status)
	if err == nil && !status.Stale {
		fmt.Fprintln(out)
		err = jobTable.write(&frame, first(watchedRows, in.JobsWhere(ctx, client.Filter{States: []string{"running", "pending"}, Limit: watchedRows})), false)
		fmt.Fprintln(out)
		for event, eventErr := range in.Events(ctx, status.Events-min(status.Events, watchedRows), false) {
			if err = cmp.Or(err, eventErr); err == nil {
				fmt.Fprintln(out, describeEvent(event))
			}
		}
	}
	text := frame.String() + "\n"
	if term.IsTerminal(int(os.Stdout.Fd())) {
		text = "\x1b[H" + strings.ReplaceAll(frame.String(), "\n", "\x1b[K\n") + "\x1b[J"
	}
	_, writeErr := os.Stdout.WriteString(text)
	return errors.Join(err, writeErr)
}

// first yields at most n of the items.
func first[T any](n int, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		left := n
		items(func(item T, err error) bool {
			left--
			return yield(item, err) && left > 0
		})
	}
}

func describeEvent(e client.Event) string {
	return fmt.Sprintf("%s  %-8s  %s", e.Time.Time().Format("2006-01-02 15:04:05.000"), e.Kind, printable(e.Message))
}

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "events", Short: "Print the history of elections, nodes, voters and jobs", Example: "  muster events --follow --json"}
	follow := cmd.Flags().BoolP("follow", "f", false, "go on as events happen, across failovers")
	after := cmd.Flags().Uint64("after", 0, "begin after the event with this `id`")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		events, last := in.Events(ctx, *after, *follow), *after
		if in.json && !*follow {
			return table[client.Event]{}.print(events, true)
		}
		for event, err := range events {
			if err == nil && last > 0 && event.ID > last+1 {
				note("the events from %d to %d are no longer kept", last+1, event.ID-1)
			}
			if last = event.ID; err == nil && in.json {
				err = printJSON(event)
			} else if err == nil {
				_, err = fmt.Println(describeEvent(event))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
