package fsm

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"testing"

	"github.com/muster-hpc/muster/internal/fault"
	"github.com/muster-hpc/muster/internal/wire"
)

func TestDamagedSnapshotsAreRefused(t *testing.T) {
	s := newScript(t, "a")
	s.request(Request{Client: 1}, putting("k", "v"))
	snapshot := saved(s.State)
	for i := range snapshot {
		flipped := bytes.Clone(snapshot)
		flipped[i] ^= 0x80
		for how, damaged := range map[string][]byte{"cut": snapshot[:i], "changed": flipped} {
			if _, err := Load(bytes.NewReader(damaged)); err == nil || !strings.Contains(err.Error(), "damaged") {
				t.Fatalf("%s at byte %d: got %v", how, i, err)
			}
		}
	}
}

func TestSnapshotOfManySections(t *testing.T) {
	state := New()
	for i := range uint64(1100) {
		state.sessions.once(Request{Client: i + 1}, i, 0, func() Result { return putting(fmt.Sprint(i), strings.Repeat("v", 2000)).apply(state) })
	}
	loaded := must(Load(bytes.NewReader(saved(state))))
	if loaded.dstore.keys.Len() != 1100 || len(loaded.sessions.byClient) != 1100 || !bytes.Equal(saved(loaded), saved(state)) {
		t.Errorf("got %d keys and %d sessions, or other bytes", loaded.dstore.keys.Len(), len(loaded.sessions.byClient))
	}
}

func TestNewerFormatsAreRefused(t *testing.T) {
	body := wire.Marshal(&section{Front: &frontMatter{Format: Format + 1}, Last: true})
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(len(body))), crc32.ChecksumIEEE(body))
	_, snapshot := Load(bytes.NewReader(append(header, body...)))
	_, entry := New().Apply(1, wire.Marshal(&Entry{Format: Format + 1}))
	_, operation := New().Apply(1, wire.Marshal(&Entry{Format: Format, Commands: []Command{{Kind: 255}}}))
	for what, err := range map[string]error{"snapshot": snapshot, "entry": entry, "operation": operation} {
		if !errors.Is(err, ErrNewerFormat) {
			t.Errorf("a newer %s gave %v", what, err)
		}
	}
}

func TestMalformedCommandIsOnlyRefused(t *testing.T) {
	s := newScript(t)
	command, _ := Encode(putting("k", "v"), 0)
	command.Body = command.Body[:3]
	s.is(s.commit(command).Err(), fault.Invalid)
}

// Logs on disk name operations by number, and their fields by tag.
func TestStoredFormIsFixed(t *testing.T) {
	s := script{t: t}
	var names []string
	for _, build := range opTypes[:14] {
		names = append(names, strings.TrimPrefix(fmt.Sprintf("%T", build()), "*fsm."))
	}
	s.want("[stage Lead SetVoters Shutdown Join UpdateNode Mark Put Delete Submit Start Stop Signal Report]", names)

	const put = "\x83\xa1k\xa1k\xa1s\x93\x00\x00\x00\xa1v\x82\xa1d\xc4\x01v\xa1t\x01"
	s.State = New()
	must(s.Apply(1, []byte("\x83\xa1c\x91\x83\xa1b\xc4\x16"+put+"\xa1k\x07\xa1r\x94\x05\x00\x00\x00\xa1f\x01\xa1t\x09")))
	s.want("[k=v] string 9 true", s.list(Scope{}, "", ""), must(s.Get(Scope{}, "k")).Value.Type, s.Time, s.sessions.byClient[5] != nil)
}
