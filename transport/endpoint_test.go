package transport

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

const (
	epoch    = 2
	testTime = 20 * time.Second

	echo Method[string, string] = "echo"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testTime)
	t.Cleanup(cancel)
	return ctx
}

// listen returns an endpoint that looks for every other member at addrs. Until
// it serves, it is as silent as a frozen daemon.
func listen(t *testing.T, secret Secret, member proc.MemberID, addrs ...string) *Endpoint {
	e := must(Listen(Config{
		Network: TCP{}, Listen: "127.0.0.1:0", Secret: secret, Epoch: epoch, Member: member,
		Resolve: func(proc.MemberID) []string { return addrs }, Log: slog.New(slog.DiscardHandler),
	}))
	t.Cleanup(func() { _ = e.Close() })
	return e
}

func serve(t *testing.T, secret Secret, member proc.MemberID, addrs ...string) *Endpoint {
	e := listen(t, secret, member, addrs...)
	echo.Handle(&e.Mux, func(_ context.Context, text string) (string, error) { return string(member) + ":" + text, nil })
	e.Serve(func() uint64 { return 7 })
	return e
}

// deadAddr holds a port that refuses connections.
func deadAddr(t *testing.T) string {
	fd := must(syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0))
	t.Cleanup(func() { _ = syscall.Close(fd) })
	if err := syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("127.0.0.1:%d", must(syscall.Getsockname(fd)).(*syscall.SockaddrInet4).Port)
}

func wantHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(testTime))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the daemon kept the connection open")
	}
}

func TestHandshake(t *testing.T) {
	secret := NewSecret()
	e := serve(t, secret, "a")
	newer := NewDialer(TCP{}, secret, epoch)
	newer.hello.Version++
	older := NewDialer(TCP{}, secret, epoch)
	older.hello.Version--
	member, stranger := NewDialer(TCP{}, secret, epoch), NewDialer(TCP{}, NewSecret(), epoch)
	for name, c := range map[string]struct {
		dialer  *Dialer
		addr    string
		to      proc.MemberID
		channel Channel
		refusal string
	}{
		"member":                 {member, e.Addr(), "a", Calls, ""},
		"client":                 {NewDialer(TCP{}, secret, 0), e.Addr(), "", Calls, ""},
		"local client":           {NewDialer(TCP{}, secret, 0), e.LocalAddr(), "", Calls, ""},
		"wrong secret":           {stranger, e.Addr(), "a", Calls, "does not hold this cluster's secret"},
		"wrong secret, locally":  {stranger, e.LocalAddr(), "a", Calls, "another cluster"},
		"older epoch":            {NewDialer(TCP{}, secret, 1), e.Addr(), "a", Calls, "epoch 2 of the cluster, not 1"},
		"newer epoch":            {NewDialer(TCP{}, secret, 3), e.Addr(), "a", Calls, "epoch 2 of the cluster, not 3"},
		"older version":          {older, e.Addr(), "a", Calls, "protocol version"},
		"newer version":          {newer, e.Addr(), "a", Calls, "protocol version"},
		"other member":           {member, e.Addr(), "b", Calls, "another node answers"},
		"channel without a user": {member, e.Addr(), "a", Raft, "does not serve"},
	} {
		t.Run(name, func(t *testing.T) {
			conn, welcome, err := c.dialer.Dial(testContext(t), c.addr, c.to, c.channel)
			if err == nil {
				defer conn.Close()
			}
			if c.refusal == "" && (err != nil || welcome != Welcome{Member: "a", Epoch: 2, Boot: e.boot, Index: 7}) {
				t.Errorf("got %+v, %v", welcome, err)
			}
			if c.refusal != "" && (err == nil || !strings.Contains(err.Error(), c.refusal)) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
		})
	}
}

// A head calls on an ousted voter only until it has been told, which may be before it has asked.
func TestALaterEpochIsNotForgotten(t *testing.T) {
	secret := NewSecret()
	e := serve(t, secret, "a")
	for _, caller := range []uint64{epoch - 1, epoch + 1} {
		_, _, err := NewDialer(TCP{}, secret, caller).Dial(testContext(t), e.Addr(), "", Calls)
		superseded := false
		select {
		case <-e.Superseded():
			superseded = true
		default:
		}
		if want := caller > epoch; superseded != want || errors.Is(err, ErrEarlierEpoch) != want {
			t.Errorf("a call from epoch %d gave %v, and superseded is %v", caller, err, superseded)
		}
	}
}

// A dialer with the wrong secret gives up first, which would hide a daemon that checks nothing.
func TestDaemonChecksTheCallersKey(t *testing.T) {
	secret := NewSecret()
	e := serve(t, secret, "a")
	for _, certificates := range [][]tls.Certificate{nil, must(NewSecret().tlsConfig()).Certificates} {
		config := must(secret.tlsConfig())
		config.Certificates = certificates
		dialer := NewDialer(TCP{}, secret, epoch)
		dialer.tls = func() (*tls.Config, error) { return config, nil }
		if _, _, err := dialer.Dial(testContext(t), e.Addr(), "a", Calls); err == nil {
			t.Errorf("admitted with %d certificates, none of them the cluster's", len(certificates))
		}
	}
}

func TestBadBytesHarmNoOtherConnection(t *testing.T) {
	ctx, secret := testContext(t), NewSecret()
	a := serve(t, secret, "a")
	b := serve(t, secret, "b", a.Addr())
	good := must(b.Peer(ctx, "a"))

	silent := must(TCP{}.Dial(ctx, a.Addr()))
	defer silent.Close()
	stranger := must(TCP{}.Dial(ctx, a.Addr()))
	must(io.WriteString(stranger, "GET / HTTP/1.1\r\n\r\n"))
	wantHangUp(t, stranger)
	for _, frame := range []string{"\xff\xff\xff\xff", "\x00\x00\x00\x01x", "\x00\x00\x00\x09\x63callcall", "\x00\x00\x00\x0a\x00callcall\xff"} {
		link := must(b.DialMember(ctx, "a", Calls))
		must(io.WriteString(link, frame))
		wantHangUp(t, link)
	}
	if _, err := echo.Call(ctx, good, strings.Repeat("x", wire.MaxFrame)); !errors.Is(err, fault.Invalid) {
		t.Errorf("an oversized request gave %v", err)
	}
	if got, err := echo.Call(ctx, good, "still here"); got != "a:still here" {
		t.Errorf("got %q, %v", got, err)
	}
}

// asNobody opens a socket as another user. That changes the whole process, so
// its callers must not be parallel.
func asNobody[T any](t *testing.T, open func() (T, error)) T {
	if err := syscall.Seteuid(65534); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatalf("needs root to act as another user: %v", err)
		}
		t.Skipf("needs root to act as another user: %v", err)
	}
	defer func() { must(0, syscall.Seteuid(os.Getuid())) }()
	return must(open())
}

func TestLocalSocketRefusesAnotherUser(t *testing.T) {
	secret := NewSecret()
	e, dialer := listen(t, secret, "a"), NewDialer(TCP{}, secret, 0)
	conn := asNobody(t, func() (net.Conn, error) { return net.Dial("unix", e.LocalAddr()) })
	defer conn.Close()
	e.Serve(func() uint64 { return 0 })
	if welcome, err := dialer.greet(conn, "", Calls); err == nil {
		t.Errorf("another user got %+v", welcome)
	}

	impostor := asNobody(t, listenLocal)
	defer impostor.Close()
	if _, _, err := dialer.Dial(testContext(t), impostor.Addr().String(), "", Calls); err == nil || !strings.Contains(err.Error(), "user 65534") {
		t.Errorf("dialling another user's socket gave %v", err)
	}
}

func TestMemberIsFoundAmongOldAddresses(t *testing.T) {
	ctx, secret := testContext(t), NewSecret()
	dead, wrong, frozen := deadAddr(t), serve(t, secret, "other").Addr(), listen(t, secret, "frozen").Addr()
	caller := serve(t, secret, "caller", dead, wrong, frozen, serve(t, secret, "a").Addr())
	for member, want := range map[proc.MemberID]string{"a": "a:hello", "caller": "caller:hello"} {
		if got, err := echo.Ask(ctx, caller, member, "hello"); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}

	if _, err := serve(t, secret, "caller", dead, wrong).DialMember(ctx, "a", Calls); !errors.Is(err, ErrGone) {
		t.Errorf("with every address disproved: got %v, want ErrGone", err)
	}
	soon, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	for _, addrs := range [][]string{{dead, frozen}, nil} {
		if _, err := serve(t, secret, "caller", addrs...).DialMember(soon, "a", Calls); errors.Is(err, ErrGone) || !errors.Is(err, fault.Unreachable) {
			t.Errorf("at %v: got %v, which is no proof of death", addrs, err)
		}
	}
}

func TestPeerIsSharedAndRedialled(t *testing.T) {
	ctx, secret := testContext(t), NewSecret()
	b := serve(t, secret, "b", serve(t, secret, "a").Addr())
	first := must(b.Peer(ctx, "a"))
	if must(b.Peer(ctx, "a")) != first {
		t.Error("a second connection was opened")
	}
	_ = first.Close()
	if _, err := echo.Ask(ctx, b, "a", ""); err != nil {
		t.Error(err)
	}
}

func TestSecretNeverShows(t *testing.T) {
	const text = "71717171717171717171717171717171" + "71717171717171717171717171717171"
	secret := must(ParseSecret(text + "\n"))
	if secret.Reveal() != text {
		t.Errorf("revealed %s", secret.Reveal())
	}
	var out bytes.Buffer
	for _, holder := range []any{secret, &secret, Config{Secret: secret}, struct{ hidden Secret }{secret}, &Endpoint{config: Config{Secret: secret}}} {
		for _, verb := range "vsqxXdbocUeftpT" {
			for _, flag := range []string{"%", "%+", "%#"} {
				fmt.Fprintf(&out, flag+string(verb)+"\n", holder)
			}
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "holder", holder)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "holder", holder)
	}
	for line := range strings.Lines(out.String()) {
		for _, leak := range []string{"qqqq", "7171717171", "113 113", "113,113", "0x71, 0x71", "cXFxcXFx"} {
			if strings.Contains(line, leak) {
				t.Fatalf("the secret shows in %s", line)
			}
		}
	}
}
