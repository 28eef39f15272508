// Command goself prints what it knows of itself and can get from rank 0. With
// the argument "losses" it waits for a loss, and fences again. With
// "exec PROGRAM" it prints its facts as JSON, and becomes that program.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"syscall"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/proc"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func printFacts(ctx context.Context, self *client.Rank) {
	facts := struct {
		*client.Rank
		Locality []proc.Locality
	}{Rank: self}
	for peer := range proc.Rank(self.Size) {
		facts.Locality = append(facts.Locality, must(self.Locality(ctx, peer)))
	}
	must(0, json.NewEncoder(os.Stderr).Encode(facts))
}

func main() {
	ctx := context.Background()
	self := must(client.Self(ctx))
	defer self.Close()
	if len(os.Args) == 3 {
		printFacts(ctx, self)
		log.Fatal(syscall.Exec(must(exec.LookPath(os.Args[2])), os.Args[2:], os.Environ()))
	}
	must(os.Stat(self.Scratch))
	audiences := []string{client.Everyone: "all", client.ThisNode: "node", client.ThisProcess: "own"}
	for audience, key := range audiences {
		must(0, self.Put(ctx, client.Audience(audience), key, proc.ValueOf(int16(7))))
	}
	must(0, self.Fence(ctx))
	var seen []string
	for _, key := range audiences {
		if value, err := self.Get(ctx, 0, key); err == nil && must(proc.As[int16](value)) == 7 {
			seen = append(seen, key)
		}
	}
	near, program := must(self.Locality(ctx, 0)), self.Programs[self.App]
	fmt.Printf("%v/%d local=%d%v app=%d/%d(%d+%d) near=%v sees=%v\n", self.Name, self.Size, self.LocalRank, self.LocalPeers,
		self.App, len(self.Programs), program.Leader, program.Size, near.Node, seen)
	must(0, self.Fence(ctx))
	if len(os.Args) > 1 {
		fmt.Println("waiting")
		for lost, err := range self.Losses(ctx) {
			fmt.Println("lost", must(lost, err))
			break
		}
		must(0, self.Fence(ctx))
	}
}
