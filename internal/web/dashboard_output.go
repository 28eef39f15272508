package web

import (
	"context"
	"fmt"
	"sync"

	"github.com/muster-hpc/muster/proc"
)

const (
	// outputKept is how much of the end of each stream the page gets.
	outputKept = 64 << 10
	// outputRead bounds the search for that end, as output is read from its start.
	outputRead = 16 << 20
)

var errLongOutput = fmt.Errorf("reading stopped after %d MiB", outputRead>>20)

// output is the end of a process's output.
type output struct {
	Stdout excerpt `json:"stdout"`
	Stderr excerpt `json:"stderr"`
	// Cut says why the excerpts may stop short of the end.
	Cut string `json:"cut,omitempty"`
}

type excerpt struct {
	Text    string `json:"text"`
	Skipped int    `json:"skipped"` // bytes before Text
}

func (s Source) output(ctx context.Context, name proc.Name) (output, error) {
	var stdout, stderr tail
	err := s.Logs(ctx, name, &stdout, &stderr)
	out := output{Stdout: stdout.excerpt(), Stderr: stderr.excerpt()}
	if err != nil && out != (output{}) { // some output is worth more than none
		out.Cut, err = err.Error(), nil
	}
	return out, err
}

// tail is a writer that keeps the last outputKept bytes, and fails after outputRead.
type tail struct {
	mu    sync.Mutex
	kept  []byte
	total int
}

func last(data []byte) []byte { return data[max(len(data)-outputKept, 0):] }

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.total >= outputRead {
		return 0, errLongOutput
	}
	t.kept, t.total = last(append(t.kept, last(data)...)), t.total+len(data)
	return len(data), nil
}

func (t *tail) excerpt() excerpt {
	t.mu.Lock()
	defer t.mu.Unlock()
	return excerpt{Text: string(t.kept), Skipped: t.total - len(t.kept)}
}
