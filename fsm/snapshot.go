package fsm

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/muster-hpc/muster/internal/wire"
	"github.com/muster-hpc/muster/proc"
)

// A snapshot is a series of sections, each after its length (8 bytes) and its
// CRC-32 (4). The first has the front matter and the last is marked. Equal
// states give equal bytes.
type section struct {
	Front    *frontMatter        `codec:"front,omitempty"`
	Job      *Job                `codec:"job,omitempty"`
	Keys     []Item              `codec:"keys,omitempty"` // with paths for keys
	Sessions map[uint64]*session `codec:"sessions,omitempty"`
	Staged   *stagedChunk        `codec:"staged,omitempty"`
	Segments []Segment           `codec:"segments,omitempty"`
	Events   []Event             `codec:"events,omitempty"`
	Last     bool                `codec:"last,omitempty"`
}

type frontMatter struct {
	Format    int        `codec:"format"`
	Header    Header     `codec:"header"`
	Nodes     []Node     `codec:"nodes"`
	LastJob   proc.JobID `codec:"lastjob"`
	Revision  uint64     `codec:"revision"`
	Forgotten uint64     `codec:"forgotten"`
}

const (
	sectionHeaderSize = 12
	sectionTarget     = 1 << 20
)

// Save writes the state as a snapshot.
func (s *State) Save(w io.Writer) error {
	var frame []byte
	for sec := range s.sections {
		frame = wire.Append(append(frame[:0], make([]byte, sectionHeaderSize)...), &sec)
		body := frame[sectionHeaderSize:]
		binary.BigEndian.PutUint64(frame, uint64(len(body)))
		binary.BigEndian.PutUint32(frame[8:], crc32.ChecksumIEEE(body))
		if _, err := w.Write(frame); err != nil {
			return err
		}
	}
	return nil
}

func (s *State) sections(yield func(section) bool) {
	more := true
	emit := func(sec section) bool {
		more = more && yield(sec)
		return more
	}
	emit(section{Front: &frontMatter{Format, s.Header, s.nodes, s.jobs.last, s.dstore.revision, s.sessions.forgotten}})
	s.jobs.byID.Scan(func(_ proc.JobID, job *Job) bool { return emit(section{Job: job}) })

	var keys []Item
	size := 0
	s.dstore.keys.Scan(func(path string, found stored) bool {
		keys = append(keys, Item{Key: path, Value: found.value, Revision: found.revision})
		if size += keys[len(keys)-1].Size(); size >= sectionTarget {
			emit(section{Keys: keys})
			keys, size = keys[:0], 0
		}
		return more
	})
	emit(section{Keys: keys})

	for clients := range slices.Chunk(slices.Sorted(maps.Keys(s.sessions.byClient)), 1024) {
		sessions := make(map[uint64]*session, len(clients))
		for _, client := range clients {
			sessions[client] = s.sessions.byClient[client]
		}
		emit(section{Sessions: sessions})
	}
	for _, chunk := range slices.Concat(s.staged.uploads.Values()...) {
		emit(section{Staged: &chunk})
	}
	emit(section{Segments: s.segments.Values(), Events: s.events, Last: true})
}

// Load reads a snapshot. It fails rather than return part of one.
func Load(r io.Reader) (*State, error) {
	s := New()
	var body bytes.Buffer
	for first := true; ; first = false {
		sec, err := readSection(r, &body)
		if errors.Is(err, ErrNewerFormat) {
			return nil, fmt.Errorf("snapshot: %w", err)
		} else if err != nil {
			return nil, fmt.Errorf("damaged snapshot: %w", err)
		}
		if first != (sec.Front != nil) {
			return nil, errors.New("damaged snapshot: sections out of order")
		}
		if s.absorb(sec); sec.Last {
			s.events, s.jobs.filed = sec.Events, nil
			return s, nil
		}
	}
}

func readSection(r io.Reader, body *bytes.Buffer) (*section, error) {
	var header [sectionHeaderSize]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	// The buffer grows with what arrives, not with what a damaged length claims.
	body.Reset()
	if _, err := io.CopyN(body, r, int64(binary.BigEndian.Uint64(header[:]))); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(body.Bytes()) != binary.BigEndian.Uint32(header[8:]) {
		return nil, errors.New("wrong checksum")
	}
	var sec section
	err := wire.Unmarshal(body.Bytes(), &sec)
	if err != nil || sec.Front != nil {
		err = cmp.Or(checkFront(body.Bytes()), err)
	}
	return &sec, err
}

func (s *State) absorb(sec *section) {
	if f := sec.Front; f != nil {
		s.Header, s.nodes, s.jobs.last, s.dstore.revision, s.sessions.forgotten = f.Header, f.Nodes, f.LastJob, f.Revision, f.Forgotten
		for node := range s.Nodes() {
			s.vpids.add(node)
		}
	}
	for _, segment := range sec.Segments {
		s.segments.Set(segment.ID, segment)
	}
	if sec.Job != nil {
		if sec.Job.Farm != nil {
			sec.Job.Farm.index(sec.Job.Size())
		}
		s.jobs.file(sec.Job)
	}
	for _, item := range sec.Keys {
		s.dstore.keys.Load(item.Key, stored{item.Value, item.Revision})
		s.dstore.size += item.Size()
	}
	for client, session := range sec.Sessions {
		s.sessions.add(client, session)
	}
	if sec.Staged != nil {
		s.staged.add(*sec.Staged)
	}
}
