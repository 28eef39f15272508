package proc

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// JobID identifies a job. As in Open MPI, its upper 16 bits are a family and
// its lower 16 bits a number within the family.
type JobID uint32

// Rank is a process's place in its job, from 0.
type Rank uint32

// Vpid is a daemon's place in the allocation, from 0.
type Vpid uint32

// The two highest job ids and ranks are reserved, with Open MPI's values.
const (
	JobWildcard  JobID = wildcard
	JobInvalid   JobID = invalid
	RankWildcard Rank  = wildcard
	RankInvalid  Rank  = invalid
)

const (
	maxOrdinary = 0xFFFFFFFD
	wildcard    = 0xFFFFFFFE
	invalid     = 0xFFFFFFFF

	familyShift = 16
	maxJobHalf  = 1<<familyShift - 1
)

// Name identifies a process or, with wildcards, a set of processes.
type Name struct {
	Job  JobID `codec:"j"`
	Rank Rank  `codec:"r"`
}

// String returns the dotted spelling: "1.5", "1.*" or "$.$".
func (n Name) String() string {
	return dotted.format(uint32(n.Job)) + "." + dotted.format(uint32(n.Rank))
}

// Bracketed returns the spelling of Open MPI's messages: "[[0,1],5]",
// "[[0,1],WILDCARD]" or "[[INVALID],INVALID]".
func (n Name) Bracketed() string {
	job := bracketed.format(uint32(n.Job))
	if n.Job <= maxOrdinary {
		job = fmt.Sprintf("%d,%d", n.Job>>familyShift, n.Job&maxJobHalf)
	}
	return "[[" + job + "]," + bracketed.format(uint32(n.Rank)) + "]"
}

// Compare orders names by job and then by rank, and returns -1, 0 or +1.
// Wildcards are compared as the numbers they are.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Job, other.Job), cmp.Compare(n.Rank, other.Rank))
}

// Matches reports whether the two names have a process in common. Either may
// hold wildcards. A name that is not valid matches nothing.
func (n Name) Matches(other Name) bool {
	return n.Valid() && other.Valid() &&
		(n.Job == other.Job || n.Job == JobWildcard || other.Job == JobWildcard) &&
		(n.Rank == other.Rank || n.Rank == RankWildcard || other.Rank == RankWildcard)
}

// Valid reports whether neither field is the invalid marker. Wildcards are valid.
func (n Name) Valid() bool {
	return n.Job != JobInvalid && n.Rank != RankInvalid
}

// ParseName reads a name as [Name.String] or [Name.Bracketed] writes it.
func ParseName(text string) (Name, error) {
	parse := parseDottedName
	if strings.HasPrefix(text, "[") {
		parse = parseBracketedName
	}
	name, err := parse(text)
	if err != nil {
		return Name{}, fmt.Errorf("process name %s: %w", quote(text), err)
	}
	return name, nil
}

// ParseJobID reads the id of one job, "7" or "[0,7]". It refuses the wildcard
// and the invalid marker.
func ParseJobID(text string) (JobID, error) {
	if !strings.HasPrefix(text, "[") {
		job, err := parseDecimal("job", text, maxOrdinary)
		return JobID(job), err
	}
	pair, ok := cutAround(text, "[", "]")
	if !ok {
		return 0, fmt.Errorf(`job %s lacks the closing "]"`, quote(text))
	}
	return parseJobPair(pair)
}

func parseDottedName(text string) (Name, error) {
	jobText, rankText, ok := strings.Cut(text, ".")
	if !ok {
		return Name{}, errors.New("want JOB.RANK or [[FAMILY,JOB],RANK]")
	}
	job, err := dotted.parse("job", jobText)
	if err != nil {
		return Name{}, err
	}
	rank, err := dotted.parse("rank", rankText)
	return Name{JobID(job), Rank(rank)}, err
}

func parseBracketedName(text string) (Name, error) {
	inner, enclosed := cutAround(text, "[[", "]")
	jobText, rankText, divided := strings.Cut(inner, "],")
	if !enclosed || !divided {
		return Name{}, errors.New("want [[FAMILY,JOB],RANK]")
	}
	var job JobID
	var err error
	switch jobText {
	case bracketed.wildcard:
		job = JobWildcard
	case bracketed.invalid:
		job = JobInvalid
	default:
		if job, err = parseJobPair(jobText); err != nil {
			return Name{}, err
		}
	}
	rank, err := bracketed.parse("rank", rankText)
	return Name{job, Rank(rank)}, err
}

// parseJobPair reads "FAMILY,JOB".
func parseJobPair(text string) (JobID, error) {
	familyText, localText, ok := strings.Cut(text, ",")
	if !ok {
		return 0, fmt.Errorf("job %s is not of the form [FAMILY,JOB]", quote("["+text+"]"))
	}
	family, err := parseDecimal("job family", familyText, maxJobHalf)
	if err != nil {
		return 0, err
	}
	local, err := parseDecimal("job", localText, maxJobHalf)
	if err != nil {
		return 0, err
	}
	job := JobID(family<<familyShift | local)
	if job > maxOrdinary {
		return 0, fmt.Errorf("job [%d,%d] is reserved", family, local)
	}
	return job, nil
}

// A spelling is how one of the two notations writes the reserved numbers.
type spelling struct{ wildcard, invalid string }

var (
	dotted    = spelling{wildcard: "*", invalid: "$"}
	bracketed = spelling{wildcard: "WILDCARD", invalid: "INVALID"}
)

func (s spelling) format(number uint32) string {
	switch number {
	case wildcard:
		return s.wildcard
	case invalid:
		return s.invalid
	}
	return strconv.FormatUint(uint64(number), 10)
}

func (s spelling) parse(field, text string) (uint32, error) {
	switch text {
	case s.wildcard:
		return wildcard, nil
	case s.invalid:
		return invalid, nil
	}
	return parseDecimal(field, text, maxOrdinary)
}
