package pmi

import (
	"errors"
	"strconv"
	"strings"
)

// maxSpawn bounds a block of a spawn request, in bytes.
const maxSpawn = 1 << 20

// Spawning is a request to start another job.
type Spawning struct {
	Commands []Command
	// Preput holds the keys and values that the new job starts with.
	Preput [][2]string
}

// Command is one program of a [Spawning].
type Command struct {
	Argv  []string
	Ranks int
	Dir   string // empty for the spawner's
	Hosts string // as in the hint "host"
}

// spawn takes one block of a request, which has a block for each command and one reply after the last.
func (s *session) spawn() error {
	fields, err := s.readBlock()
	if err != nil {
		return err
	}
	command := Command{Argv: append([]string{fields["execname"]}, fields.numbered("arg", 1)...)}
	command.Ranks, _ = strconv.Atoi(fields["nprocs"])
	for _, hint := range fields.pairs("info") {
		switch hint[0] {
		case "wdir":
			command.Dir = hint[1]
		case "host":
			command.Hosts = hint[1]
		}
	}
	s.spawning.Commands = append(s.spawning.Commands, command)
	s.spawning.Preput = append(s.spawning.Preput, fields.pairs("preput")...)
	if total, _ := strconv.Atoi(fields["totspawns"]); len(s.spawning.Commands) < total {
		return nil
	}
	request := s.spawning
	s.spawning = Spawning{}
	for _, command := range request.Commands {
		if command.Argv[0] == "" || command.Ranks < 1 {
			return s.refuse("spawn_result", "a command needs execname and nprocs")
		}
	}
	return s.conclude("spawn_result", s.rank.Spawn(request))
}

// fields are the named texts of a spawn block or a PMI-2 message.
type fields map[string]string

func (f fields) numbered(prefix string, first int) (texts []string) {
	for {
		text, ok := f[prefix+strconv.Itoa(first+len(texts))]
		if !ok {
			return texts
		}
		texts = append(texts, text)
	}
}

func (f fields) pairs(prefix string) (pairs [][2]string) {
	for i, key := range f.numbered(prefix+"_key_", 0) {
		pairs = append(pairs, [2]string{key, f[prefix+"_val_"+strconv.Itoa(i)]})
	}
	return pairs
}

// readBlock reads a field from each line, up to endcmd. An argument may be longer than other lines.
func (s *session) readBlock() (fields, error) {
	block := fields{}
	var line []byte
	for size := 0; size <= maxSpawn; {
		piece, err := s.in.next()
		line, size = append(line, piece...), size+len(piece)+1
		switch {
		case errors.Is(err, errLineTooLong):
			continue
		case err != nil:
			return nil, err
		case strings.TrimSpace(string(line)) == "endcmd":
			return block, nil
		}
		name, text, _ := strings.Cut(string(line), "=")
		block[strings.TrimSpace(name)], line = text, line[:0]
	}
	return nil, violation("spawn request is longer than 1 MiB")
}
