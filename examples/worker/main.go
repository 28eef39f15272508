// Command worker shares out a queue of files to checksum through the dstore.
// Each key todo/NAME holds a path, and gets its result as sum/NAME:
//
//	muster kv put todo/passwd /etc/passwd
//	muster run -n 4 --restarts 3 ./worker
//	muster kv get sum/passwd
package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/proc"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	job, err := proc.ParseJobID(os.Getenv("MUSTER_JOB"))
	if err != nil {
		return fmt.Errorf("start this program with `muster run`: %w", err)
	}
	c, err := client.Dial(ctx, client.Config{})
	if err != nil {
		return err
	}
	defer c.Close()

	// A restart begins with no claims, so those of a lost rank hold nothing up.
	// Being the job's keys, they go when it is pruned.
	claims := "claim/" + os.Getenv("MUSTER_ATTEMPT") + "/"
	for item, err := range c.List(ctx, "todo/") {
		if err != nil {
			return err
		}
		_, err = c.Put(ctx, claims+item.Key, nil, client.OfJob(job), client.IfRevision(0))
		if errors.Is(err, client.ErrConflict) {
			continue // another rank was first
		}
		if err == nil {
			err = work(ctx, c, item)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", item.Key, err)
		}
	}
	return nil
}

// work stores the result before it removes the item, so that a crash between
// the two repeats the item and does not lose it.
func work(ctx context.Context, c *client.Client, item client.Entry) error {
	sum, err := checksum(string(item.Value))
	if err != nil {
		return err
	}
	if _, err := c.PutValue(ctx, "sum/"+strings.TrimPrefix(item.Key, "todo/"), proc.ValueOf(sum)); err != nil {
		return err
	}
	fmt.Printf("%s  %s\n", sum, item.Value)
	_, err = c.Delete(ctx, item.Key, client.IfRevision(item.Revision))
	if errors.Is(err, client.ErrConflict) {
		return nil // it was put again meanwhile, and stays for the next job
	}
	return err
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}
