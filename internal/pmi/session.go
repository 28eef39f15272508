package pmi

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The limits that get_maxes advertises, in bytes.
const (
	maxKVSName = 256
	maxKey     = 64
	maxValue   = 1024
)

// The keys that the launcher defines.
const (
	mappingKey  = "PMI_process_mapping"
	hardwareKey = "PMI_hwloc_xmlfile"
)

// A session is the conversation with one rank.
type session struct {
	in     lineReader
	conn   io.Writer
	out    []byte // reused for every reply
	job    Job
	appnum int
	rank   Rank

	spawning Spawning // the blocks so far
	rings    int
}

// handle carries out one request and replies. An error ends the session.
func (s *session) handle(line []byte) error {
	if string(bytes.TrimRight(line, " ")) == "mcmd=spawn" {
		return s.spawn()
	}
	r, err := parseRequest(line)
	if err != nil {
		return err
	}
	switch string(r.command) {
	case "get":
		return s.get(r)
	case "put":
		return s.put(r)
	case "barrier_in":
		return s.fence()
	case "init":
		return s.init(r)
	case "get_maxes":
		return s.reply("cmd=maxes kvsname_max=", strconv.Itoa(maxKVSName),
			" keylen_max=", strconv.Itoa(maxKey), " vallen_max=", strconv.Itoa(maxValue), " rc=0")
	case "get_appnum":
		return s.reply("cmd=appnum appnum=", strconv.Itoa(s.appnum), " rc=0")
	case "get_my_kvsname":
		return s.reply("cmd=my_kvsname kvsname=", s.job.KVSName, " rc=0")
	case "get_universe_size":
		return s.reply("cmd=universe_size size=", s.job.universe(), " rc=0")
	case "finalize":
		s.rank.Finalize()
		return s.reply("cmd=finalize_ack rc=0")
	case "abort":
		return s.abort(r)
	case "publish_name", "unpublish_name", "lookup_name":
		return s.nameService(r)
	}
	return violation("unknown command")
}

func (s *session) init(r request) error {
	const reply = "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc="
	if r.version == nil {
		return violation("init has no pmi_version")
	}
	if string(r.version) == "2" {
		s.rank.Init()
		if err := s.reply("cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0"); err != nil {
			return err
		}
		return s.servePMI2()
	}
	if string(r.version) != "1" {
		// The reply names our version, so the rank may try again with that.
		return s.reply(reply, "-1")
	}
	s.rank.Init()
	return s.reply(reply, "0")
}

func (s *session) put(r request) error {
	switch {
	case len(r.key) == 0:
		return violation("put has no key")
	case r.value == nil:
		return violation("put has no value")
	case len(r.value) > maxValue:
		return s.refuse("put_result", "value too long")
	}
	if reason := s.checkKey(r); reason != "" {
		return s.refuse("put_result", reason)
	}
	return s.conclude("put_result", s.rank.Put(string(r.key), string(r.value)))
}

func (s *session) get(r request) error {
	if len(r.key) == 0 {
		return violation("get has no key")
	}
	if reason := s.checkKey(r); reason != "" {
		return s.refuse("get_result", reason)
	}
	value, found := s.value(string(r.key))
	switch {
	case !found:
		return s.refuse("get_result", "key not found")
	// A value that was not stored through PMI need not fit the protocol.
	case len(value) > maxValue:
		return s.refuse("get_result", "value too long")
	case strings.Contains(value, "\n"):
		return s.refuse("get_result", "value holds a newline")
	}
	return s.reply("cmd=get_result rc=0 value=", value)
}

func (s *session) value(key string) (string, bool) {
	switch key {
	case mappingKey:
		return s.job.Mapping, s.job.Mapping != ""
	case hardwareKey:
		file := s.rank.HardwareFile()
		return file, file != "" && !strings.ContainsAny(file, ` \`) // which MPICH would misread
	}
	return s.rank.Get(key)
}

func (j Job) universe() string { return strconv.Itoa(cmp.Or(j.Universe, j.Size)) }

// checkKey returns the reason, if any, to refuse the key that r names.
func (s *session) checkKey(r request) string {
	switch {
	case r.kvsName != nil && string(r.kvsName) != s.job.KVSName:
		return "unknown kvsname"
	case len(r.key) > maxKey:
		return "key too long"
	}
	return ""
}

func (s *session) fence() error {
	// A failed fence gets no reply, lest a client take any barrier_out for success.
	if err := s.rank.Fence(); err != nil {
		return fmt.Errorf("PMI barrier: %w", err)
	}
	return s.reply("cmd=barrier_out rc=0")
}

// abort has no reply.
func (s *session) abort(r request) error {
	code := 1
	if r.exitCode != nil {
		var err error
		if code, err = strconv.Atoi(string(r.exitCode)); err != nil {
			return violation("exitcode is not a number")
		}
	}
	s.rank.Abort(code)
	return nil
}

// conclude sends the reply named command for a request that returns nothing but err.
func (s *session) conclude(command string, err error) error {
	if err != nil {
		return s.refuse(command, err.Error())
	}
	return s.reply("cmd=", command, " rc=0")
}

// refuse sends the reply named command with a failure code and its reason.
func (s *session) refuse(command, reason string) error {
	const maxReason = 200
	// Clients end a field at a space, and some take a backslash as an escape.
	word := strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || r == '=' || r == '\\' {
			return '_'
		}
		return r
	}, reason[:min(len(reason), maxReason)])
	return s.reply("cmd=", command, " rc=-1 msg=", word)
}

// reply sends the parts as one line, in one write.
func (s *session) reply(parts ...string) error {
	s.out = s.out[:0]
	for _, part := range parts {
		s.out = append(s.out, part...)
	}
	s.out = append(s.out, '\n')
	if _, err := s.conn.Write(s.out); err != nil {
		return connError("write PMI reply", err)
	}
	return nil
}
