package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/connect"
	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/keeper"
)

const inputPiece = 512 << 10

// inputSource reads stdin for one attempt after another. Reads cannot be
// interrupted, so one goroutine makes them and the attempts take turns.
type inputSource struct {
	reader io.Reader
	replay bool
	start  sync.Once
	pieces chan []byte // closed at the end, after err is set
	done   chan struct{}
	err    error

	mu   sync.Mutex // held by the attempt that is being fed
	copy *os.File
	size int64 // taken from pieces so far
}

func newInputSource(streams Streams) *inputSource {
	return &inputSource{reader: streams.Stdin, replay: streams.Replay, pieces: make(chan []byte), done: make(chan struct{})}
}

func (s *inputSource) pump() {
	defer close(s.pieces)
	buffer := make([]byte, inputPiece)
	for {
		n, err := s.reader.Read(buffer)
		if n > 0 {
			select {
			case s.pieces <- bytes.Clone(buffer[:n]):
			case <-s.done:
				return
			}
		}
		if s.err = err; err != nil {
			return
		}
	}
}

// at returns the input from offset on, nothing if none comes for a while, or io.EOF.
func (s *inputSource) at(ctx context.Context, offset int64) ([]byte, error) {
	if offset < s.size {
		if s.copy == nil {
			return nil, errors.New("the job restarted, but no copy was kept to send again")
		}
		data := make([]byte, min(inputPiece, s.size-offset))
		_, err := s.copy.ReadAt(data, offset)
		return data, err
	}
	s.start.Do(func() { go s.pump() })
	select {
	case data, ok := <-s.pieces:
		if !ok {
			return nil, s.err
		}
		s.size += int64(len(data))
		return data, s.keep(data)
	case <-time.After(keeper.Hold):
	case <-ctx.Done():
	}
	return nil, nil
}

func (s *inputSource) keep(data []byte) (err error) {
	if !s.replay {
		return nil
	}
	if s.copy == nil {
		if s.copy, err = os.CreateTemp("", "muster-stdin-"); err != nil {
			return err
		}
		_ = os.Remove(s.copy.Name())
	}
	_, err = s.copy.Write(data)
	return err
}

func (s *inputSource) close() {
	close(s.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.copy != nil {
		_ = s.copy.Close()
	}
}

// feed sends stdin to one attempt until its rank takes no more.
func (f *follower) feed(ctx context.Context, source *inputSource, in api.Input) {
	source.mu.Lock()
	defer source.mu.Unlock()
	for ctx.Err() == nil {
		if len(in.Data) == 0 && !in.EOF {
			var err error
			if in.Data, err = source.at(ctx, in.Offset); err != nil && !errors.Is(err, io.EOF) {
				f.fail(fmt.Errorf("stdin: %w", err))
				return
			}
			in.EOF = errors.Is(err, io.EOF)
		}
		progress, err := connect.Call(ctx, f.client.session, api.WriteInput, in)
		if err != nil && ctx.Err() == nil && !errors.Is(err, fault.Evicted) {
			f.fail(fmt.Errorf("stdin: %w", err))
		}
		taken := progress.Offset - in.Offset
		if err != nil || progress.Closed || taken < 0 || taken > int64(len(in.Data)) {
			return // the last two mean that another client is sending
		}
		in.Data, in.Offset = in.Data[taken:], progress.Offset
	}
}
