package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/proc"
)

func kvCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "kv", Short: "Read and write the key-value store", Example: "  muster kv put step 12\n  muster kv get step",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("usage: muster kv put|get|del|ls|watch; see `muster kv --help`")
		},
	}
	cmd.AddCommand(kvPutCommand(), kvGetCommand(), kvDelCommand(), kvLsCommand(), kvWatchCommand())
	return cmd
}

// keyCommand is clientCommand with the flags that choose whose keys are meant,
// and --stale and --if-revision if cmd has them.
func keyCommand(cmd *cobra.Command, run func(context.Context, invocation, []client.Option) error) *cobra.Command {
	flags := cmd.Flags()
	process := flags.String("proc", "", "use the keys of the process `JOB.RANK`")
	job := flags.String("job", "", "use the keys of a `job`")
	node := flags.String("node", "", "use the keys of a `node`")
	cmd.MarkFlagsMutuallyExclusive("proc", "job", "node")
	return clientCommand(cmd, func(ctx context.Context, in invocation) error {
		var opts []client.Option
		if flags.Changed("proc") || flags.Changed("job") {
			name, err := parseTarget(*process + *job)
			if err != nil {
				return err
			}
			opts = append(opts, client.OfProcess(name))
		}
		if flags.Changed("node") {
			found, err := in.Node(ctx, *node)
			if err != nil {
				return err
			}
			opts = append(opts, client.OfNode(found.Vpid))
		}
		if stale, _ := flags.GetBool("stale"); stale {
			opts = append(opts, client.Stale())
		}
		if revision, _ := flags.GetUint64("if-revision"); flags.Changed("if-revision") {
			opts = append(opts, client.IfRevision(revision))
		}
		return run(ctx, in, opts)
	})
}

func withStale(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Bool("stale", false, "read the daemon's own copy, which needs no head but may be behind")
	return cmd
}

func withCondition(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Uint64("if-revision", 0, "only if the key is at this `revision`; 0 if it must not exist")
	return cmd
}

// shield marks a negative number as an argument; no real argument holds a NUL.
const shield = "\x00"

// shieldNegativeNumbers keeps the value in `kv put KEY -5` from being read as a flag.
func shieldNegativeNumbers(args []string) []string {
	if len(args) < 2 || args[0] != "kv" || args[1] != "put" {
		return args
	}
	args = slices.Clone(args)
	negative := regexp.MustCompile(`^-\.?\d`)
	for i, arg := range args {
		if negative.MatchString(arg) && args[i-1] != "--if-revision" {
			args[i] = shield + arg
		}
	}
	return args
}

func kvPutCommand() *cobra.Command {
	cmd := withCondition(&cobra.Command{
		Use: "put KEY VALUE|-", Short: "Write a key, and print the write's revision", Args: arguments(2, 2),
		Example: "  muster kv put step 12 --type int64\n  muster kv put model - < weights.bin",
	})
	typeName := cmd.Flags().String("type", "", "string, bytes, bool, int8 to int64, uint8 to uint64, float32 or float64 (default string; bytes from stdin)")
	return keyCommand(cmd, func(ctx context.Context, in invocation, opts []client.Option) error {
		key := strings.TrimPrefix(in.args[0], shield)
		value, err := readValue(strings.TrimPrefix(in.args[1], shield), *typeName)
		if err != nil {
			return err
		}
		revision, err := in.PutValue(ctx, key, value, opts...)
		return printRevision(in, revision, err)
	})
}

func readValue(arg, typeName string) (value proc.Value, err error) {
	text, kind := []byte(arg), proc.TypeString
	if arg == "-" {
		if text, err = io.ReadAll(io.LimitReader(os.Stdin, proc.MaxValueSize+1)); err != nil {
			return value, err
		}
		if kind = proc.TypeBytes; len(text) > proc.MaxValueSize {
			return value, fmt.Errorf("the value is too large: the limit is %d MiB", proc.MaxValueSize>>20)
		}
	}
	if typeName != "" {
		if kind, err = proc.ParseType(typeName); err != nil {
			return value, err
		}
	}
	return proc.ParseValue(kind, text)
}

func printRevision(in invocation, revision uint64, err error) error {
	if err != nil {
		return err
	}
	if in.json {
		return printJSON(map[string]uint64{"revision": revision})
	}
	_, err = fmt.Println(revision)
	return err
}

func kvDelCommand() *cobra.Command {
	return keyCommand(withCondition(&cobra.Command{
		Use: "del KEY", Short: "Remove a key, and print the write's revision", Example: "  muster kv del step", Args: arguments(1, 1),
	}), func(ctx context.Context, in invocation, opts []client.Option) error {
		revision, err := in.Delete(ctx, in.args[0], opts...)
		return printRevision(in, revision, err)
	})
}

// shownEntry is an entry as the command prints it.
type shownEntry client.Entry

// MarshalJSON gives the value as text, or in base64 if it is not UTF-8.
func (e shownEntry) MarshalJSON() ([]byte, error) {
	shown := struct {
		Key      string     `json:"key"`
		Type     *proc.Type `json:"type,omitempty"`
		Value    *string    `json:"value,omitempty"`
		Base64   []byte     `json:"value_base64,omitempty"`
		Revision uint64     `json:"revision"`
		Deleted  bool       `json:"deleted,omitempty"`
	}{Key: e.Key, Revision: e.Revision, Deleted: e.Deleted}
	if text := client.Entry(e).Typed().Text(); !e.Deleted {
		if shown.Type = &e.Type; utf8.Valid(text) {
			shown.Value = new(string(text))
		} else {
			shown.Base64 = text
		}
	}
	return json.Marshal(shown)
}

func kvGetCommand() *cobra.Command {
	return keyCommand(withStale(&cobra.Command{
		Use: "get KEY", Short: "Print a key's value, and nothing more", Example: "  muster kv get step --stale", Args: arguments(1, 1),
	}), func(ctx context.Context, in invocation, opts []client.Option) error {
		entry, err := in.Get(ctx, in.args[0], opts...)
		if err != nil {
			return err
		}
		if in.json {
			return printJSON(shownEntry(entry))
		}
		_, err = os.Stdout.Write(entry.Typed().Text())
		return err
	})
}

func kvLsCommand() *cobra.Command {
	keys := table[shownEntry]{row: func(e shownEntry) []string { return []string{e.Key} }}
	return keyCommand(withStale(&cobra.Command{
		Use: "ls [PREFIX]", Short: "List keys, and with --json their values", Example: "  muster kv ls --proc 1.0", Args: arguments(0, 1),
	}), func(ctx context.Context, in invocation, opts []client.Option) error {
		entries := in.List(ctx, strings.Join(in.args, ""), opts...)
		return keys.print(func(yield func(shownEntry, error) bool) {
			entries(func(e client.Entry, err error) bool { return yield(shownEntry(e), err) })
		}, in.json)
	})
}

func kvWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "watch PREFIX", Short: "Print each change to the keys with a prefix", Example: "  muster kv watch results/ --json", Args: arguments(1, 1),
	}
	after := cmd.Flags().Uint64("after", 0, "begin after this `revision` (default the latest)")
	return keyCommand(cmd, func(ctx context.Context, in invocation, opts []client.Option) error {
		revision, err := in.Revision(ctx, opts...)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("after") {
			revision = *after
		}
		note("watching after revision %d", revision)
		for change, err := range in.Watch(ctx, in.args[0], revision, opts...) {
			switch {
			case err != nil:
			case in.json:
				err = printJSON(shownEntry(change))
			case change.Deleted:
				_, err = fmt.Println(change.Revision, "del", printable(change.Key))
			default:
				_, err = fmt.Println(change.Revision, "put", printable(change.Key), printable(string(change.Typed().Text())))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
