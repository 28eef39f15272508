// Command gorank is a rank that passes its node's name to the next rank.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"

	"github.com/muster-hpc/muster/client"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	rank, _ := strconv.Atoi(os.Getenv("MUSTER_RANK"))
	size, _ := strconv.Atoi(os.Getenv("MUSTER_SIZE"))
	c, err := client.Dial(ctx, client.Config{})
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err := c.Put(ctx, fmt.Sprint("for/", (rank+1)%size), []byte(os.Getenv("MUSTER_NODE"))); err != nil {
		return err
	}
	if err := client.Fence(ctx); err != nil {
		return err
	}
	entry, err := c.Get(ctx, fmt.Sprint("for/", rank))
	if err == nil {
		fmt.Printf("%d heard from %s\n", rank, entry.Value)
	}
	return err
}
