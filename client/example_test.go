package client_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/proc"
)

// check stands in for a program's own handling of errors.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

// The examples run against the cluster of `muster up --local 3 --slots 2`,
// which the zero Config finds as the command does.
func Example() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	_, err = c.Put(ctx, "greeting", []byte("hello"))
	check(err)
	entry, err := c.Get(ctx, "greeting")
	check(err)
	fmt.Printf("%s\n", entry.Value)

	_, err = c.Get(ctx, "farewell")
	fmt.Println(errors.Is(err, client.ErrNotFound))
	// Output:
	// hello
	// true
}

// Via chooses the daemon. Any of them knows the whole cluster.
func ExampleDial() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{Via: "node2"})
	check(err)
	defer c.Close()

	status, err := c.Status(ctx)
	check(err)
	fmt.Println(status.AnsweredBy, "knows", status.Nodes, "nodes")
	// Output: node2 knows 3 nodes
}

// A value keeps its type, so a reader cannot take it for another.
func ExampleClient_PutValue() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	_, err = c.PutValue(ctx, "tolerance", proc.ValueOf(0.001))
	check(err)
	entry, err := c.Get(ctx, "tolerance")
	check(err)
	tolerance, err := proc.As[float64](entry.Typed())
	check(err)
	fmt.Println(entry.Type, tolerance)
	// Output: float64 0.001
}

// Of all who try to create a key, one succeeds.
func ExampleIfRevision() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	for _, name := range []string{"first", "second"} {
		_, err := c.Put(ctx, "owner", []byte(name), client.IfRevision(0))
		if errors.Is(err, client.ErrConflict) {
			fmt.Println(name, "came too late")
			continue
		}
		check(err)
		fmt.Println(name, "owns it")
	}
	_, err = c.Delete(ctx, "owner")
	check(err)
	// Output:
	// first owns it
	// second came too late
}

// A watch starts from a revision, so it misses nothing that was written before
// the call.
func ExampleClient_Watch() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	start, err := c.Revision(ctx)
	check(err)
	for _, phase := range []string{"meshing", "solving", "done"} {
		_, err := c.Put(ctx, "sim/phase", []byte(phase))
		check(err)
	}
	for change, err := range c.Watch(ctx, "sim/", start) {
		check(err)
		fmt.Printf("%s: %s\n", change.Key, change.Value)
		if string(change.Value) == "done" {
			break
		}
	}
	// Output:
	// sim/phase: meshing
	// sim/phase: solving
	// sim/phase: done
}

// Attach prints a parallel job's output until it ends. A job that fails is not
// an error: its status is in ExitCode.
func ExampleClient_Submit() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	id, err := c.Submit(ctx, client.RunSpec{
		Apps: []client.App{{Ranks: 2, Argv: []string{"sh", "-c", "echo rank $MUSTER_RANK of $MUSTER_SIZE"}}},
	})
	check(err)
	job, err := c.Attach(ctx, id, client.Streams{Stdout: os.Stdout, Stderr: os.Stderr})
	check(err)
	fmt.Println("status", *job.ExitCode)
	// Unordered output:
	// rank 0 of 2
	// rank 1 of 2
	// status 0
}

// A farm runs a task for each row, and its output can be read afterwards.
func ExampleClient_SubmitFarm() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	tasks, err := client.CSV(strings.NewReader("width,height\n2,3\n4,5\n"), "rectangles")
	check(err)
	id, err := c.SubmitFarm(ctx, client.FarmSpec{Tasks: tasks, Command: []string{"expr", "{width}", "*", "{height}"}, Retries: 1})
	check(err)
	job, err := c.Wait(ctx, id)
	check(err)
	fmt.Println(job.Done, "done,", job.Failed, "failed")
	_, err = c.Logs(ctx, id, client.Streams{Stdout: os.Stdout, KeepOrder: true})
	check(err)
	// Output:
	// 2 done, 0 failed
	// 6
	// 20
}

// One request fetches where all of a job's ranks are. Lookup costs a request
// each time, and also says how the rank is doing.
func ExampleClient_ProcessMap() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	id, err := c.Submit(ctx, client.RunSpec{Apps: []client.App{{Ranks: 4, Argv: []string{"true"}}}, MapBy: "node"})
	check(err)
	_, err = c.Wait(ctx, id)
	check(err)

	ranks, err := c.ProcessMap(ctx, id)
	check(err)
	for rank := range proc.Rank(ranks.Size()) {
		node, localRank := ranks.Locate(rank)
		fmt.Println(rank, node.Name, localRank)
	}
	last, err := c.Lookup(ctx, proc.Name{Job: id, Rank: 3})
	check(err)
	fmt.Println(last.Node, last.State)
	// Output:
	// 0 node0 0
	// 1 node1 0
	// 2 node2 0
	// 3 node0 1
	// node0 done
}

// The history is read up to the present, or with follow for as long as ctx lasts.
func ExampleClient_Events() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	for event, err := range c.Events(ctx, 0, false) {
		check(err)
		fmt.Println("the history begins with event", event.ID)
		break
	}
	// Output: the history begins with event 1
}

// Ranks publish their addresses, and after the fence each can read any other's.
// This one works only inside a job, as in `muster run -n 4 ./program`.
func ExampleFence() {
	ctx := context.Background()
	c, err := client.Dial(ctx, client.Config{})
	check(err)
	defer c.Close()

	self, err := proc.ParseName(os.Getenv("MUSTER_JOB") + "." + os.Getenv("MUSTER_RANK"))
	check(err)
	_, err = c.Put(ctx, "address", []byte(os.Getenv("MUSTER_NODE")), client.OfProcess(self))
	check(err)
	check(client.Fence(ctx))
	first, err := c.Get(ctx, "address", client.OfProcess(proc.Name{Job: self.Job, Rank: 0}))
	check(err)
	fmt.Printf("rank 0 is on %s\n", first.Value)
}
