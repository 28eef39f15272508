package pmi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
)

// framed is a recorder that expects replies in PMI-2's form as well as PMI-1's.
type framed struct {
	*recorder
	t *testing.T
}

func (f framed) Write(reply []byte) (int, error) {
	if strings.HasPrefix(string(reply), "cmd=") {
		return f.recorder.Write(reply)
	}
	if length, _ := strconv.Atoi(strings.TrimSpace(string(reply[:lengthWidth]))); length != len(reply)-lengthWidth {
		f.t.Fatalf("the reply %q does not have the length that it says", reply)
	}
	f.log = append(f.log, string(reply[lengthWidth:]))
	return len(reply), nil
}

func servePMI2(t *testing.T, stream string) (*recorder, error) {
	r := newRecorder("cmd=init pmi_version=2 pmi_subversion=0\n" + stream)
	return r, Serve(framed{r, t}, testJob, 3, r)
}

func frame(body string) string { return fmt.Sprintf("%-6d%s", len(body), body) }

func FuzzServePMI2(f *testing.F) {
	for _, body := range []string{
		"cmd=fullinit;pmirank=0;threaded=FALSE;", "cmd=kvs-put;key=k;value=a;;b;", "cmd=kvs-get;jobid=kvs;key=lines;thrid=1;", "cmd=kvs-fence;", //nolint:misspell // the protocol's name
		"cmd=ring;ring-count=1;ring-left=l;ring-right=r;", "cmd=info-getnodeattr;key=k;wait=TRUE;", "cmd=name-lookup;name=n;", "cmd=abort;", "cmd=finalize;",
	} {
		f.Add(body, frame(body)+"cmd=get_maxes\n")
	}
	f.Add("", "-1    ")
	f.Fuzz(func(t *testing.T, body, rest string) {
		if _, err := servePMI2(t, frame(body)+rest); err != nil && !errors.Is(err, ErrProtocol) {
			t.Fatal(err)
		}
	})
}

func FuzzPMI2Value(f *testing.F) {
	f.Add("a;b=c;")
	f.Fuzz(func(t *testing.T, value string) {
		if len(value) > maxValue || strings.Contains(value, "\x00") {
			return
		}
		r, err := servePMI2(t, frame("cmd=kvs-put;key=k;value="+strings.ReplaceAll(value, ";", ";;")+";"))
		if err != nil || r.values["k"] != value {
			t.Fatalf("%q was stored as %q: %v", value, r.values["k"], err)
		}
	})
}
