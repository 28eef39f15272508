package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
)

type parcel struct {
	Size int
	Cargo
}

const (
	fetch       Method[int, parcel] = "fetch"
	fetchAtOnce Method[int, parcel] = "fetchatonce"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func requestFor[Request, Reply any](method Method[Request, Reply], call uint64, request Request) []byte {
	return sealed(wire.Append(append(append(newFrame(requestFrame, call), byte(len(method))), method...), &request)).frames
}

func TestCargoOfEverySizeAmongOtherReplies(t *testing.T) {
	sizes := []int{0, 1, 100, 1 << 20}
	for _, threshold := range []int{recordSize, coalesceSize, burstSize} {
		sizes = append(sizes, threshold-30, threshold-1, threshold, threshold+1)
	}
	// Each cargo has spare capacity, where an append would spoil the longer ones.
	stock := noise(slices.Max(sizes))
	want := slices.Clone(stock)
	pack := func(size int) (parcel, error) { return parcel{size, Cargo{Data: stock[:size]}}, nil }
	secret := NewSecret()
	e := listen(t, secret, "a")
	fetch.Handle(&e.Mux, func(_ context.Context, size int) (parcel, error) { return pack(size) })
	fetchAtOnce.HandleInstantly(&e.Mux, pack)
	e.Serve(func() uint64 { return 0 })

	for name, addr := range map[string]string{"TLS": e.Addr(), "local": e.LocalAddr()} {
		t.Run(name, func(t *testing.T) {
			ctx := testContext(t)
			raw, _, err := NewDialer(TCP{}, secret, epoch).Dial(ctx, addr, "a", Calls)
			if err != nil {
				t.Fatal(err)
			}
			conn := NewConn(raw, nil, 0)
			defer conn.Close()
			fetchAll := func(method Method[int, parcel]) {
				for _, i := range rand.Perm(len(sizes)) {
					size := sizes[i]
					if got, err := method.Call(ctx, conn, size); err != nil || got.Size != size || !bytes.Equal(got.Data, want[:size]) {
						t.Errorf("%s of %d bytes got %d, labelled %d, or others: %v", method, size, len(got.Data), got.Size, err)
					}
				}
			}
			var callers sync.WaitGroup
			for _, method := range []Method[int, parcel]{fetch, fetchAtOnce} {
				fetchAll(method)
			}
			for _, method := range slices.Repeat([]Method[int, parcel]{fetch, fetchAtOnce}, 8) {
				callers.Go(func() { fetchAll(method) })
			}
			callers.Wait()
		})
	}
}

func TestTooMuchCargoFailsOnlyItsCall(t *testing.T) {
	var mux Mux
	fetchAtOnce.HandleInstantly(&mux, func(size int) (parcel, error) { return parcel{size, Cargo{Data: make([]byte, size)}}, nil })
	conn, _ := connected(t, &mux, 0)
	if _, err := fetchAtOnce.Call(t.Context(), conn, wire.MaxFrame); !errors.Is(err, fault.Invalid) {
		t.Errorf("got %v", err)
	}
	if _, err := fetchAtOnce.Call(t.Context(), conn, 1); err != nil {
		t.Errorf("the next call got %v", err)
	}
}

func TestInstantAnswersWaitForAPeerThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls, size = 1000, 1 << 10
		var answered atomic.Int32
		var mux Mux
		fetchAtOnce.HandleInstantly(&mux, func(int) (parcel, error) {
			answered.Add(1)
			return parcel{Cargo: Cargo{Data: make([]byte, size)}}, nil
		})
		near, far := net.Pipe()
		conn := NewConn(near, &mux, 0)
		defer conn.Close()
		var requests []byte
		for call := range uint64(calls) {
			requests = append(requests, requestFor(fetchAtOnce, call+1, 0)...)
		}
		go func() { _, _ = far.Write(requests) }()
		for read := range calls {
			synctest.Wait()
			if held := (int(answered.Load()) - read) * size; held > 2*coalesceSize {
				t.Fatalf("%d bytes of answers are waiting", held)
			}
			if frame := must(wire.ReadFrame(far)); !bytes.HasPrefix(frame, newFrame(replyFrame, uint64(read+1))[lengthSize:]) {
				t.Fatalf("answer %d begins %x", read+1, frame[:headerSize])
			}
		}
		// The bubble fails if closing does not free a reader that is writing.
		go func() { _, _ = far.Write(requests) }()
		synctest.Wait()
	})
}

func TestAnInstantHandlerPassesOnWhatWouldWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mux Mux
		echo.HandleInstantly(&mux, func(text string) (string, error) {
			if text == "slow" {
				return "", ErrWouldWait
			}
			return "at once", nil
		})
		echo.Handle(&mux, func(context.Context, string) (string, error) {
			time.Sleep(time.Minute)
			return "in the end", nil
		})
		conn, _ := connected(t, &mux, time.Second)
		for text, want := range map[string]string{"slow": "in the end", "quick": "at once"} {
			if got, err := echo.Call(t.Context(), conn, text); got != want {
				t.Errorf("%s got %q, %v", text, got, err)
			}
		}
	})
}

func TestACallEndsInTimeWhenRepliesHaveFilledTheSocket(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mux Mux
		echo.Handle(&mux, func(_ context.Context, text string) (string, error) { return text, nil })
		near, far := net.Pipe()
		conn := NewConn(near, &mux, 0)
		defer conn.Close()
		must(far.Write(requestFor(echo, 1, "")))
		must(wire.ReadFrame(far)) // as a socket's buffer would, and it takes no more
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := echo.Call(ctx, conn, ""); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

type countedWrites struct {
	net.Conn
	writes atomic.Int32
}

func (c *countedWrites) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func TestLongWritesUnderTLS(t *testing.T) {
	near, far := net.Pipe()
	deadline, _ := testContext(t).Deadline()
	_ = near.SetDeadline(deadline)
	config, counted := must(NewDialer(TCP{}, NewSecret(), epoch).tls()), &countedWrites{Conn: near}
	writer, reader := underTLS(tls.Client, counted, config), underTLS(tls.Server, far, config)
	defer reader.Close()
	sent := noise(3*burstSize + 1)
	// The first is written before the handshake.
	for i, size := range []int{len(sent), 1, recordSize, recordSize + 1, burstSize, burstSize + 1, len(sent)} {
		before, got := counted.writes.Load(), make([]byte, size)
		var reading sync.WaitGroup
		reading.Go(func() { _, _ = io.ReadFull(reader, got) })
		if n, err := writer.Write(sent[:size]); n != size || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, size, err)
		}
		if reading.Wait(); !bytes.Equal(got, sent[:size]) {
			t.Errorf("%d bytes arrived changed", size)
		}
		if writes := int(counted.writes.Load() - before); i > 0 && writes != (size+burstSize-1)/burstSize {
			t.Errorf("%d bytes took %d writes", size, writes)
		}
	}

	_ = near.SetDeadline(time.Now())
	if n, err := writer.Write(sent); n != 0 || err == nil {
		t.Errorf("past the deadline it wrote %d bytes: %v", n, err)
	}
	_ = far.SetDeadline(deadline)
	if _, err := reader.Read(sent); !errors.Is(err, io.EOF) {
		t.Errorf("after records were lost the peer got %v", err)
	}
}
