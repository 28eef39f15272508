package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/wire"
)

const lastEntry = 40

// writeLog makes a log with a snapshot and then entries, each of which sets "k" to its index.
func writeLog(t *testing.T, snapshot, lastData []byte) (dir string) {
	dir = t.TempDir()
	disk := must(openLogStore(dir, hclog.NewNullLogger(), func(err error) { t.Error(err) }))
	_, net := raft.NewInmemTransport("")
	sink := must(disk.snapshots.Create(raft.SnapshotVersionMax, 10, 1, raft.Configuration{}, 1, net))
	must(sink.Write(snapshot))
	must(0, sink.Close())
	for index := uint64(11); index <= lastEntry; index++ {
		data := entryOf(putOp("k", fmt.Sprint(index)), putOp("padding", strings.Repeat("x", tailSize/20))) // some stay in the tail
		if index == lastEntry && lastData != nil {
			data = lastData
		}
		must(0, disk.StoreLog(&raft.Log{Index: index, Term: 1, Data: data}))
	}
	must(0, disk.Close())
	return dir
}

func rewrite(pattern string, change func([]byte) []byte) {
	for _, path := range must(filepath.Glob(pattern)) {
		must(0, os.WriteFile(path, change(must(os.ReadFile(path))), 0o600))
	}
}

func flipLastByte(pattern string) {
	rewrite(pattern, func(data []byte) []byte {
		data[len(data)-1]++
		return data
	})
}

// Damage to a page that is not in use does no harm, so each is either found or leaves every entry.
func TestNoDamageToALogGoesUnseen(t *testing.T) {
	for _, file := range []string{logFile, tailFile} {
		t.Run(file, func(t *testing.T) { damageEachPage(t, file) })
	}
}

func damageEachPage(t *testing.T, file string) {
	dir := writeLog(t, saved(fsm.New()), nil)
	path, page, found := filepath.Join(dir, file), os.Getpagesize(), 0
	whole := must(os.ReadFile(path))
	for at := 0; at < len(whole); at += page {
		for how, data := range map[string][]byte{"cut": whole[:at], "zeroed": slices.Concat(whole[:at], make([]byte, page), whole[at+page:])} {
			must(0, os.Remove(path)) // a bolt that panics as it opens keeps its lock
			must(0, os.WriteFile(path, data, 0o600))
			err := CheckLog(dir)
			if errors.Is(err, ErrDamaged) {
				found++
			}
			state, salvageErr := SalvageLog(dir)
			if err != nil && !errors.Is(err, ErrDamaged) || err == nil && (salvageErr != nil || state.Index != lastEntry) {
				t.Fatalf("%s at byte %d: the check gave %v, and the salvage %v", how, at, err, salvageErr)
			}
			if state != nil && state.Index > 0 && local(&Replica{state: state}, "k") != strconv.FormatUint(state.Index, 10) {
				t.Fatalf("%s at byte %d: the salvage has a wrong value at entry %d", how, at, state.Index)
			}
		}
	}
	if found < 8 {
		t.Errorf("only %d of the changes counted as damage", found)
	}
}

func TestDamageToASnapshotIsFound(t *testing.T) {
	for name, damage := range map[string]func(snapshot string){
		"a changed state": func(s string) { flipLastByte(s + "/state.bin") },
		"an empty state":  func(s string) { rewrite(s+"/state.bin", func([]byte) []byte { return nil }) },
		"a zeroed description": func(s string) {
			rewrite(s+"/meta.json", func(data []byte) []byte { return make([]byte, len(data)) })
		},
		"a changed index": func(s string) {
			rewrite(s+"/meta.json", func(data []byte) []byte { return bytes.Replace(data, []byte(`"Index":10`), []byte(`"Index":12`), 1) })
		},
		"no snapshot": func(s string) { must(0, os.RemoveAll(filepath.Dir(s))) },
	} {
		dir := writeLog(t, saved(fsm.New()), nil)
		must(0, CheckLog(dir))
		if damage(filepath.Join(dir, snapshotDir, "*")); !errors.Is(CheckLog(dir), ErrDamaged) {
			t.Errorf("%s: got %v", name, CheckLog(dir))
		}
	}
}

// Each of these has also changed the type of another field, as a later format may.
func TestNewerFormatsAreRefusedByName(t *testing.T) {
	const newer = fsm.Format + 1
	body := wire.Marshal(map[string]map[string]int{"front": {"format": newer, "nodes": 1}})
	snapshot := append(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(len(body))), crc32.ChecksumIEEE(body)), body...)
	withEntry, withSnapshot := writeLog(t, saved(fsm.New()), wire.Marshal(map[string]int{"f": newer, "c": 1})), writeLog(t, snapshot, nil)
	withTail := writeLog(t, saved(fsm.New()), nil)
	rewrite(filepath.Join(withTail, tailFile), func(data []byte) []byte { return append(seal(newer, 1), data[sealSize:]...) })
	checkpoint := filepath.Join(t.TempDir(), "checkpoint")
	must(0, os.WriteFile(checkpoint, append(seal(newer, 1), "anything"...), 0o600))
	errorOf := func(_ *fsm.State, err error) error { return err }
	for name, err := range map[string]error{
		"an entry": CheckLog(withEntry), "a salvaged entry": errorOf(SalvageLog(withEntry)),
		"a snapshot": CheckLog(withSnapshot), "a salvaged snapshot": errorOf(SalvageLog(withSnapshot)),
		"a tail": CheckLog(withTail), "a salvaged tail": errorOf(SalvageLog(withTail)),
		"a checkpoint": errorOf(LoadCheckpoint(checkpoint)),
	} {
		if !errors.Is(err, fsm.ErrNewerFormat) || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), fmt.Sprint("format ", newer)) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
