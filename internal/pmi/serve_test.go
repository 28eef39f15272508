package pmi

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

var testJob = Job{KVSName: "kvs", Size: 2, Universe: 8, Mapping: "(vector,(0,2,1))"}

// A recorder is a Rank and the rank's end of the socket. It logs calls and
// replies together, so that tests see their order.
type recorder struct {
	io.Reader
	values   map[string]string
	fenceErr error
	writeErr error
	log      []string
}

func newRecorder(requests string) *recorder {
	return &recorder{
		Reader: strings.NewReader(requests),
		values: map[string]string{"lines": "a\nb", "long": strings.Repeat("v", maxValue+1)},
	}
}

func (r *recorder) serve() error { return Serve(r, testJob, 3, r) }

func (r *recorder) Write(reply []byte) (int, error) {
	line, whole := strings.CutSuffix(string(reply), "\n")
	if !whole || strings.Contains(line, "\n") {
		panic(fmt.Sprintf("write of %q is not one line", reply))
	}
	r.log = append(r.log, line)
	return len(reply), r.writeErr
}

func (r *recorder) Init()          { r.log = append(r.log, "Init") }
func (r *recorder) Finalize()      { r.log = append(r.log, "Finalize") }
func (r *recorder) Abort(code int) { r.log = append(r.log, fmt.Sprint("Abort ", code)) }

func (r *recorder) Fence() error {
	r.log = append(r.log, "Fence")
	return r.fenceErr
}

func (r *recorder) Put(key, value string) error {
	if key == "full" {
		return errors.New("store is full\nrc=0")
	}
	r.values[key] = value
	return nil
}

func (r *recorder) Get(key string) (string, bool) {
	value, found := r.values[key]
	return value, found
}

func (r *recorder) HardwareFile() string              { return "/tmp/host.xml" }
func (r *recorder) Number() int                       { return 0 }
func (r *recorder) Publish(name, port string) error   { return r.Put(name, port) }
func (r *recorder) PutOnNode(key, value string) error { return r.Put(key, value) }

func (r *recorder) Unpublish(name string) error {
	delete(r.values, name)
	return nil
}

func (r *recorder) Lookup(name string) (string, error) {
	if port, found := r.Get(name); found {
		return port, nil
	}
	return "", errors.New("not found")
}

func (r *recorder) GetOnNode(key string, _ bool) (string, bool, error) {
	value, found := r.Get(key)
	return value, found, nil
}

func (r *recorder) Spawn(request Spawning) error {
	r.log = append(r.log, fmt.Sprint("Spawn ", request))
	return nil
}

// In a script, "> " marks a request. Other lines are the calls and replies that follow.
var scripts = map[string]string{
	"start-up": `
		> cmd=init pmi_version=1 pmi_subversion=1
		Init
		cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0
		> cmd=get_maxes
		cmd=maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0
		> cmd=get_appnum
		cmd=appnum appnum=3 rc=0
		> cmd=get_my_kvsname
		cmd=my_kvsname kvsname=kvs rc=0
		> cmd=get_universe_size
		cmd=universe_size size=8 rc=0
		> cmd=get kvsname=kvs key=PMI_process_mapping
		cmd=get_result rc=0 value=(vector,(0,2,1))`,
	"exchange": `
		> cmd=put kvsname=kvs key=-bc/[0] value=segments=9 key=x
		cmd=put_result rc=0
		> cmd=put  kvsname=kvs  key=empty value=
		cmd=put_result rc=0
		> cmd=barrier_in
		Fence
		cmd=barrier_out rc=0
		> cmd=get kvsname=kvs key=-bc/[0]
		cmd=get_result rc=0 value=segments=9 key=x
		> cmd=get kvsname=kvs key=empty
		cmd=get_result rc=0 value=
		> cmd=get kvsname=kvs key=x
		cmd=get_result rc=-1 msg=key_not_found`,
	"limits": `
		> cmd=put kvsname=kvs key=` + strings.Repeat("k", 64) + ` value=` + strings.Repeat("v", 1024) + `
		cmd=put_result rc=0
		> cmd=get kvsname=kvs key=` + strings.Repeat("k", 64) + `
		cmd=get_result rc=0 value=` + strings.Repeat("v", 1024) + `
		> cmd=put kvsname=kvs key=` + strings.Repeat("k", 65) + ` value=v
		cmd=put_result rc=-1 msg=key_too_long
		> cmd=put kvsname=kvs key=k value=` + strings.Repeat("v", 1025) + `
		cmd=put_result rc=-1 msg=value_too_long`,
	"refused puts and gets": `
		> cmd=put kvsname=kvs key=full value=v
		cmd=put_result rc=-1 msg=store_is_full_rc_0
		> cmd=put kvsname=other key=k value=v
		cmd=put_result rc=-1 msg=unknown_kvsname
		> cmd=get kvsname=other key=k
		cmd=get_result rc=-1 msg=unknown_kvsname
		> cmd=get kvsname=kvs key=lines
		cmd=get_result rc=-1 msg=value_holds_a_newline
		> cmd=get kvsname=kvs key=long
		cmd=get_result rc=-1 msg=value_too_long`,
	"a second program": `
		> cmd=finalize
		Finalize
		cmd=finalize_ack rc=0
		> cmd=init pmi_version=1 pmi_subversion=1
		Init
		cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0`,
	"PMI-2": `
		> cmd=init pmi_version=3 pmi_subversion=0
		cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1`,
	"abort": `
		> cmd=abort exitcode=42
		Abort 42
		> cmd=abort exitcode=-1 message=out of luck
		Abort -1
		> cmd=abort
		Abort 1`,
	"name service": `
		> cmd=publish_name service=my svc port=p
		cmd=publish_result rc=0
		> cmd=lookup_name service=my svc
		cmd=lookup_result rc=0 port=p
		> cmd=unpublish_name service=my svc
		cmd=unpublish_result rc=0
		> cmd=lookup_name service=my svc
		cmd=lookup_result rc=-1 msg=not_found`,
	"spawn of two commands": `
		> mcmd=spawn
		> totspawns=2
		> nprocs=1
		> execname=a
		> arg1=` + strings.Repeat("x", 2*maxLine) + ` endcmd
		> preput_key_0=k
		> preput_val_0=v=w
		> endcmd
		> mcmd=spawn
		> totspawns=2
		> nprocs=2
		> execname=b
		> info_key_0=wdir
		> info_val_0=/d
		> info_key_1=host
		> info_val_1=h,i
		> endcmd
		Spawn {[{[a ` + strings.Repeat("x", 2*maxLine) + ` endcmd] 1  } {[b] 2 /d h,i}] [[k v=w]]}
		cmd=spawn_result rc=0`,
	"spawn of nothing": `
		> mcmd=spawn
		> endcmd
		cmd=spawn_result rc=-1 msg=a_command_needs_execname_and_nprocs`,
}

func splitScript(script string) (requests string, want []string) {
	for line := range strings.Lines(strings.TrimSpace(script)) {
		line = strings.TrimSpace(line)
		if request, ok := strings.CutPrefix(line, "> "); ok {
			requests += request + "\n"
		} else {
			want = append(want, line)
		}
	}
	return requests, want
}

func TestConversations(t *testing.T) {
	deliveries := map[string]func(io.Reader) io.Reader{
		"at once":      iotest.DataErrReader,
		"byte by byte": iotest.OneByteReader,
	}
	for name, script := range scripts {
		for how, deliver := range deliveries {
			t.Run(name+"/"+how, func(t *testing.T) {
				requests, want := splitScript(script)
				r := newRecorder(requests)
				r.Reader = deliver(r.Reader)
				if err := r.serve(); err != nil || !slices.Equal(r.log, want) {
					t.Errorf("got error %v after\n%s", err, strings.Join(r.log, "\n"))
				}
			})
		}
	}
}

func TestEmptyMappingIsMissing(t *testing.T) {
	r := newRecorder("cmd=get kvsname=kvs key=PMI_process_mapping\n")
	err := Serve(r, Job{KVSName: "kvs"}, 0, r)
	if err != nil || !slices.Equal(r.log, []string{"cmd=get_result rc=-1 msg=key_not_found"}) {
		t.Errorf("got %q, %v", r.log, err)
	}
}

func TestProtocolErrors(t *testing.T) {
	for _, tc := range []struct{ request, want string }{
		{"", `request does not start with cmd=: ""`},
		{"hello there", `request does not start with cmd=: "hello there"`},
		{"cmd=dance style=tango", `unknown command: "cmd=dance style=tango"`},
		{"cmd=store value=SECRET", `unknown command: "cmd=store value="...`},
		{"cmd=get cmd=finalize", `request has two commands: "cmd=get cmd=finalize"`},
		{"cmd=init", `init has no pmi_version: "cmd=init"`},
		{"cmd=get kvsname=kvs", `get has no key: "cmd=get kvsname=kvs"`},
		{"cmd=abort exitcode=x", `exitcode is not a number: "cmd=abort exitcode=x"`},
		{"cmd=put value=SECRET", `put has no key: "cmd=put"...`},
		{"cmd=put key=k val=SECRET", `put has no value: "cmd=put"...`},
		{"cmd=put key=k SECRET", `a field is not of the form name=value: "cmd=put"...`},
		{"cmd=put key=k value=" + strings.Repeat("SECRET", 999), `line is longer than 4096 bytes: "cmd=put"...`},
	} {
		r := newRecorder(tc.request + "\ncmd=get_appnum\n")
		if err := r.serve(); !errors.Is(err, ErrProtocol) || err.Error() != "PMI protocol error: "+tc.want {
			t.Errorf("got error %v, want %s", err, tc.want)
		}
		if len(r.log) != 1 || !strings.HasPrefix(r.log[0], "cmd=error rc=-1 msg=") {
			t.Errorf("%s: got replies %q", tc.want, r.log)
		}
	}
}

func TestEndsOfAConnection(t *testing.T) {
	for cause, want := range map[error]error{
		io.EOF: nil, io.ErrClosedPipe: nil, net.ErrClosed: nil, os.ErrClosed: nil,
		syscall.ECONNRESET: nil, syscall.EPIPE: nil, syscall.EIO: syscall.EIO,
	} {
		for _, sent := range []string{"", "cmd=finalize", "mcmd=spawn\nnprocs=1\n"} {
			r := newRecorder(sent)
			r.Reader = io.MultiReader(r.Reader, iotest.ErrReader(os.NewSyscallError("read", cause)))
			if err := r.serve(); !errors.Is(err, want) || len(r.log) != 0 {
				t.Errorf("%v after %q: got %q, %v", cause, sent, r.log, err)
			}
		}
		r := newRecorder("cmd=get_appnum\ncmd=get_appnum\n")
		r.writeErr = cause
		if err := r.serve(); !errors.Is(err, want) || len(r.log) != 1 {
			t.Errorf("%v on writing: got %q, %v", cause, r.log, err)
		}
	}
}

func TestFailedFenceEndsServing(t *testing.T) {
	r := newRecorder("cmd=barrier_in\ncmd=finalize\n")
	r.fenceErr = io.EOF // not to be taken for the rank hanging up
	if err := r.serve(); !errors.Is(err, io.EOF) || !slices.Equal(r.log, []string{"Fence"}) {
		t.Errorf("got %q, %v", r.log, err)
	}
}

func FuzzServe(f *testing.F) {
	for _, script := range scripts {
		requests, _ := splitScript(script)
		f.Add(requests)
	}
	f.Fuzz(func(t *testing.T, requests string) {
		if err := newRecorder(requests).serve(); err != nil && !errors.Is(err, ErrProtocol) {
			t.Fatal(err)
		}
	})
}

// A repeater is a rank that sends the same get, one for each read.
type repeater struct{ left int }

func (r *repeater) Write(reply []byte) (int, error) { return len(reply), nil }

func (r *repeater) Read(into []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	r.left--
	return copy(into, "cmd=get kvsname=kvs key=address\n"), nil
}

func serveGets(gets int) error {
	return Serve(&repeater{gets}, testJob, 0, &recorder{values: map[string]string{"address": strings.Repeat("a", 290)}})
}

func TestAGetAllocatesOnlyItsKey(t *testing.T) {
	const gets, setUp = 1000, 20
	allocs := testing.AllocsPerRun(3, func() {
		if err := serveGets(gets); err != nil {
			t.Error(err)
		}
	})
	if allocs > gets+setUp {
		t.Errorf("%d gets allocate %v times", gets, allocs)
	}
}

func BenchmarkGet(b *testing.B) {
	b.ReportAllocs()
	if err := serveGets(b.N); err != nil {
		b.Fatal(err)
	}
}
