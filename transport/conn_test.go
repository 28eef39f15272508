package transport

import (
	"context"
	"errors"
	"io"
	"net"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
)

func pair(t *testing.T, patience time.Duration, answer func(context.Context, string) (string, error)) (caller, callee *Conn) {
	var mux Mux
	echo.Handle(&mux, answer)
	return connected(t, &mux, patience)
}

func connected(t *testing.T, mux *Mux, patience time.Duration) (caller, callee *Conn) {
	near, far := net.Pipe()
	caller, callee = NewConn(near, nil, patience), NewConn(far, mux, 0)
	t.Cleanup(func() { _, _ = caller.Close(), callee.Close() })
	return caller, callee
}

func TestCallsDoNotWaitForEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 200
		var arrived, done sync.WaitGroup
		arrived.Add(calls)
		conn, _ := pair(t, 0, func(_ context.Context, text string) (string, error) {
			arrived.Done()
			arrived.Wait()
			return text, nil
		})
		for i := range calls {
			done.Go(func() {
				if got, err := echo.Call(t.Context(), conn, strconv.Itoa(i)); got != strconv.Itoa(i) {
					t.Errorf("call %d got %q, %v", i, got, err)
				}
			})
		}
		done.Wait()
	})
}

func TestErrorsKeepTheirKind(t *testing.T) {
	conn, _ := pair(t, 0, func(context.Context, string) (string, error) { return "", fault.NotFound.Errorf("no such thing") })
	if _, err := echo.Call(t.Context(), conn, ""); !errors.Is(err, fault.NotFound) || err.Error() != "no such thing" {
		t.Errorf("got %v", err)
	}
	if _, err := Method[None, None]("unheard of").Call(t.Context(), conn, None{}); !errors.Is(err, fault.Invalid) {
		t.Errorf("an unknown method gave %v", err)
	}
	if _, err := Method[[]int, string](echo).Call(t.Context(), conn, []int{1000}); !errors.Is(err, fault.Invalid) {
		t.Errorf("a malformed request gave %v", err)
	}
}

func TestCancellationReachesTheHandler(t *testing.T) {
	for name, full := range map[string]bool{"room to spare": false, "full connection": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ended := make(chan string, 2)
				caller, callee := pair(t, time.Second, func(ctx context.Context, text string) (string, error) {
					<-ctx.Done()
					ended <- text
					return "", ctx.Err()
				})
				for i := 1; full && i < maxCalls; i++ { // as if that many calls were waiting
					caller.calls <- struct{}{}
					callee.callee.slots <- struct{}{}
				}
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				go func() { _, _ = echo.Call(ctx, caller, "first") }()
				synctest.Wait()
				if _, err := echo.Call(ctx, caller, "second"); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("got %v, want the deadline", err)
				}
				<-ended
				if err := caller.Err(); err != nil {
					t.Errorf("a slow handler cost the connection: %v", err)
				}
			})
		})
	}
}

func TestClosingIsNotARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, callee := pair(t, 0, func(ctx context.Context, _ string) (string, error) {
			Caller(ctx).cancel(nil) // the first half of a Close
			return "", ctx.Err()
		})
		var err error
		var calling sync.WaitGroup
		calling.Go(func() { _, err = echo.Call(t.Context(), conn, "") })
		calling.Wait()
		synctest.Wait()
		if !errors.Is(err, fault.Unreachable) || callee.out.size != 0 {
			t.Errorf("got %v, with %d bytes of an answer queued", err, callee.out.size)
		}
	})
}

func TestPatienceRunsOnlyWhileCallsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, frozen := net.Pipe()
		defer frozen.Close()
		conn := NewConn(near, nil, 4*time.Second)
		select {
		case <-conn.Done():
			t.Fatalf("an idle connection closed: %v", conn.Err())
		case <-time.After(time.Hour):
		}
		began := time.Now()
		_, err := echo.Call(t.Context(), conn, "")
		if took := time.Since(began); !errors.Is(err, fault.Unreachable) || took < 3*time.Second || took > 5*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x11\x00callcall\x04echo\xa2hi"))
	f.Add([]byte("\x00\x00\x00\x13\x00callcall\x04echo\xdb\xff\xff\xff\xff"))
	f.Add([]byte("\x00\x00\x00\x09\x00callcall"))
	f.Add([]byte("\xff\xff\xff\xff"))
	for kind := range byte(7) {
		f.Add([]byte{0, 0, 0, 10, kind, 0, 0, 0, 0, 0, 0, 0, 1, 0xc1})
	}
	var mux Mux
	echo.Handle(&mux, func(_ context.Context, text string) (string, error) { return text, nil })
	f.Fuzz(func(t *testing.T, stream []byte) {
		near, far := net.Pipe()
		conn := NewConn(near, &mux, 0)
		go func() {
			_, _ = far.Read(make([]byte, 1)) // so that the stream can answer call 1
			go func() { _, _ = io.Copy(io.Discard, far) }()
			_, _ = far.Write(stream)
			_ = far.Close()
		}()
		ctx := testContext(t)
		_, _ = echo.Call(ctx, conn, "")
		select {
		case <-conn.Done():
		case <-ctx.Done():
			t.Fatal("the connection outlived its peer")
		}
	})
}
