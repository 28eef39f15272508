package alloc

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

const (
	cpuItem = `(\*|\d+(-\d+)?)`
	cpuList = `(` + cpuItem + `:)?` + cpuItem
)

// validCPUs matches 0, 0-1,4, 1:0-2 and 0:*;1:0.
var validCPUs = regexp.MustCompile(`^` + cpuList + `([,;]` + cpuList + `)*$`)

var errRankLine = errors.New("expected rank N=HOST slot=CPUS")

type placement struct{ host, cpus string }

// ReadRankfile reads Open MPI's "rank N=HOST slot=CPUS" lines and returns each
// rank's host and CPUs, the latter empty where slot= is left out. Ranks may come
// in any order but must be 0, 1, ... with none missing.
//
// +nI is nodes[I]. Other hosts must be among nodes, and are spelt as they are
// there, unless nodes is empty.
func ReadRankfile(path string, nodes []string) (hostOfRank, cpus []string, err error) {
	text, err := readText(path)
	if err != nil {
		return nil, nil, fmt.Errorf("rankfile: %w", err)
	}
	hosts := newRankHosts(nodes)
	ranks := map[int]placement{}
	err = eachLine(path, text, func(line string) error {
		rank, p, err := parseRankLine(line)
		if err != nil {
			return err
		}
		if _, seen := ranks[rank]; seen {
			return fmt.Errorf("rank %d was already placed on an earlier line", rank)
		}
		p.host, err = hosts.resolve(p.host)
		ranks[rank] = p
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if len(ranks) == 0 {
		return nil, nil, fmt.Errorf("%s places no ranks", path)
	}
	for rank := range len(ranks) {
		p, ok := ranks[rank]
		if !ok {
			return nil, nil, fmt.Errorf("%s has no line for rank %d", path, rank)
		}
		hostOfRank, cpus = append(hostOfRank, p.host), append(cpus, p.cpus)
	}
	return hostOfRank, cpus, nil
}

func parseRankLine(line string) (rank int, p placement, err error) {
	fields := words(line)
	number, host, ok := strings.Cut(fieldAt(fields, 1), "=")
	if !ok || !strings.EqualFold(fields[0], "rank") {
		return 0, p, errRankLine
	}
	if rank, err = strconv.Atoi(number); err != nil || rank < 0 {
		return 0, p, fmt.Errorf("the rank %s is not a whole number from 0", quote(number))
	}
	p.host = unbracket(host)
	if len(fields) == 2 {
		return rank, p, nil
	}
	key, cpus, _ := strings.Cut(strings.Join(fields[2:], " "), "=")
	if !strings.EqualFold(key, "slot") && !strings.EqualFold(key, "slots") {
		return 0, p, fmt.Errorf("%w, but found %s after the host", errRankLine, quote(key))
	}
	p.cpus = listSpacing.Replace(cpus)
	return rank, p, checkCPUs(p.cpus)
}

var listSpacing = strings.NewReplacer(" , ", ",", ", ", ",", " ; ", ";", "; ", ";", " - ", "-")

func checkCPUs(cpus string) error {
	if !validCPUs.MatchString(cpus) {
		return fmt.Errorf("slot=%s is not a list of cores such as 0-1, or SOCKET:CORES such as 0:1", quote(cpus))
	}
	for text := range strings.FieldsFuncSeq(cpus, func(r rune) bool { return r != '-' && !isDigit(r) }) {
		if _, err := parseSpan(text); err != nil {
			return err
		}
	}
	return nil
}

// rankHosts gives each host of a rankfile one spelling.
type rankHosts struct {
	nodes  []string
	within *pool
	seen   tally // used when there is no pool
}

func newRankHosts(names []string) *rankHosts {
	nodes := make([]Node, len(names))
	for i, name := range names {
		nodes[i].Name = name
	}
	return &rankHosts{nodes: names, within: newPool(nodes, "the job's nodes")}
}

func (h *rankHosts) resolve(host string) (string, error) {
	if index, relative := strings.CutPrefix(strings.ToLower(host), "+n"); relative {
		i, err := strconv.Atoi(index)
		if err != nil || !allDigits(index) || i >= len(h.nodes) {
			return "", fmt.Errorf("%s is not one of the %d nodes, which count from +n0", quote(host), len(h.nodes))
		}
		return h.nodes[i], nil
	}
	if err := checkName(host); err != nil {
		return "", err
	}
	if h.within != nil {
		n, err := h.within.find(host)
		return n.Name, err
	}
	i, err := h.seen.add(Node{Name: host})
	if err != nil {
		return "", err
	}
	return h.seen.nodes[i].Name, nil
}
