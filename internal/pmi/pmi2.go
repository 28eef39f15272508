package pmi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A PMI-2 message is its length, in six characters, and then "cmd=NAME;field=text;...".
const (
	lengthWidth = 6
	maxMessage  = 64 << 10
	threadField = "thrid" //nolint:misspell // the protocol's name
)

// servePMI2 answers messages up to finalize, after which the rank may start anew in either version.
func (s *session) servePMI2() error {
	for {
		request, err := s.readMessage()
		if err != nil {
			return err
		}
		reply := fields{}
		switch request["cmd"] {
		case "abort": // which has no code, and no reply
			s.rank.Abort(1)
			continue
		case "kvs-fence":
			err = s.rank.Fence()
		case "ring":
			reply, err = s.ring(request)
		default:
			reply, err = s.answer(request)
		}
		if err := s.writeMessage(request, reply, err); err != nil || request["cmd"] == "finalize" {
			return err
		}
	}
}

func (s *session) answer(request fields) (fields, error) {
	key, value := request["key"], request["value"]
	if len(key) > maxKey || len(value) > maxValue {
		return nil, errors.New("key or value too long")
	}
	switch request["cmd"] {
	case "fullinit":
		return fields{
			"pmi-version": "2", "pmi-subversion": "0", "debugged": "FALSE", "pmiverbose": "FALSE",
			"rank": strconv.Itoa(s.rank.Number()), "size": strconv.Itoa(s.job.Size), "appnum": strconv.Itoa(s.appnum),
		}, nil
	case "finalize":
		s.rank.Finalize()
		return nil, nil
	case "job-getid":
		return fields{"jobid": s.job.KVSName}, nil
	case "kvs-put":
		return nil, s.rank.Put(key, value)
	case "kvs-get":
		if id := request["jobid"]; id != "" && id != s.job.KVSName {
			return nil, errors.New("unknown jobid")
		}
		return finding(s.value(key)), nil
	case "info-putnodeattr":
		return nil, s.rank.PutOnNode(key, value)
	case "info-getnodeattr":
		value, found, err := s.rank.GetOnNode(key, strings.EqualFold(request["wait"], "TRUE"))
		return finding(value, found), err
	case "info-getjobattr":
		value := map[string]string{mappingKey: s.job.Mapping, "universeSize": s.job.universe()}[key]
		return finding(value, value != ""), nil
	case "name-publish":
		return nil, s.rank.Publish(request["name"], request["port"])
	case "name-unpublish":
		return nil, s.rank.Unpublish(request["name"])
	case "name-lookup":
		port, err := s.rank.Lookup(request["name"])
		return fields{"found": "TRUE", "value": port, "port": port}, err // clients differ in which they read
	}
	return nil, errors.New("the command is not supported")
}

func finding(value string, found bool) fields {
	if !found {
		return fields{"found": "FALSE"}
	}
	return fields{"found": "TRUE", "value": value}
}

// ring trades values with the ranks on either side.
func (s *session) ring(request fields) (fields, error) {
	// A neighbour may be in the next ring before this rank has read, but no further.
	s.rings++
	key := func(rank int, side string) string {
		return fmt.Sprintf("pmi2-ring-%d-%d-%s", s.rings%2, (rank+s.job.Size)%s.job.Size, side)
	}
	rank := s.rank.Number()
	for _, side := range []string{"left", "right"} {
		if err := s.rank.Put(key(rank, side), request["ring-"+side]); err != nil {
			return nil, err
		}
	}
	if err := s.rank.Fence(); err != nil {
		return nil, err
	}
	left, hasLeft := s.rank.Get(key(rank-1, "right"))
	right, hasRight := s.rank.Get(key(rank+1, "left"))
	if !hasLeft || !hasRight {
		return nil, errors.New("a neighbour did not join the ring")
	}
	return fields{"ring-count": strconv.Itoa(rank), "ring-left": left, "ring-right": right}, nil
}

func (s *session) readMessage() (fields, error) {
	header, err := s.in.take(lengthWidth)
	if err != nil {
		return nil, err
	}
	length, err := strconv.Atoi(strings.TrimSpace(string(header)))
	if err != nil || length < 0 || length > maxMessage {
		return nil, violation("a PMI-2 message has a bad length")
	}
	body, err := s.in.take(length)
	if err != nil {
		return nil, err
	}
	// A semicolon in a text is doubled. C strings hold no NUL, so that can stand in for it.
	message := fields{}
	for field := range strings.SplitSeq(strings.ReplaceAll(string(body), ";;", "\x00"), ";") {
		name, text, _ := strings.Cut(field, "=")
		message[name] = strings.ReplaceAll(text, "\x00", ";")
	}
	if message["cmd"] == "" {
		return nil, violation("a PMI-2 message has no command")
	}
	return message, nil
}

func (s *session) writeMessage(request, reply fields, failure error) error {
	body := "cmd=" + request["cmd"] + "-response;"
	add := func(name, text string) { body += name + "=" + strings.ReplaceAll(text, ";", ";;") + ";" }
	if thread, ok := request[threadField]; ok {
		add(threadField, thread)
	}
	if failure != nil {
		reply = fields{"errmsg": failure.Error()}
		add("rc", "1")
	} else {
		add("rc", "0")
	}
	for name, text := range reply {
		add(name, text)
	}
	if _, err := fmt.Fprintf(s.conn, "%-*d%s", lengthWidth, len(body), body); err != nil {
		return connError("write PMI reply", err)
	}
	return nil
}
