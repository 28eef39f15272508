package proc

import (
	"slices"
	"strconv"
	"strings"
)

// Seat is where on its node a rank was started.
type Seat struct {
	_struct struct{} `codec:",toarray"` //nolint:unused // read by the codec

	CPUs NumberList `json:"cpus"`
	// The rest is set only if the rank is bound. Cores count from 0 among those
	// that the node was given, as in a rankfile. The other numbers are the kernel's.
	Cores    NumberList `json:"cores,omitempty"`
	NUMAs    NumberList `json:"numas,omitempty"`
	Packages NumberList `json:"packages,omitempty"`
}

// Bound reports whether the job chose the rank's CPUs.
func (s Seat) Bound() bool { return s.Cores != "" }

// Seats holds the seats of a job's ranks on one node, by local rank. A single seat stands for all.
type Seats []Seat

// Of returns a local rank's seat, or the zero Seat if there are none.
func (ss Seats) Of(localRank int) Seat {
	if len(ss) == 0 {
		return Seat{}
	}
	return ss[min(localRank, len(ss)-1)]
}

// NUMARank counts the earlier local ranks that have the same first NUMA domain.
// Ranks that are not bound count each other.
func (ss Seats) NUMARank(localRank int) int {
	return ss.rankBy(localRank, func(s Seat) NumberList { return s.NUMAs })
}

// PackageRank is NUMARank for packages.
func (ss Seats) PackageRank(localRank int) int {
	return ss.rankBy(localRank, func(s Seat) NumberList { return s.Packages })
}

func (ss Seats) rankBy(localRank int, domains func(Seat) NumberList) (n int) {
	if len(ss) <= 1 {
		return localRank
	}
	own := domains(ss.Of(localRank)).first()
	for peer := range localRank {
		if domains(ss.Of(peer)).first() == own {
			n++
		}
	}
	return n
}

// Locality says what two processes share. As in Open MPI, one that is not bound shares at most its node.
type Locality struct {
	Node    bool `json:"node"`
	Package bool `json:"package"`
	NUMA    bool `json:"numa"`
	Core    bool `json:"core"`
}

// Locality compares two seats of one node.
func (s Seat) Locality(other Seat) Locality {
	return Locality{true, s.Packages.overlaps(other.Packages), s.NUMAs.overlaps(other.NUMAs), s.Cores.overlaps(other.Cores)}
}

// NumberList is a set of small numbers as the kernel writes them, such as "0-3,8".
type NumberList string

// ListOf takes numbers in any order, and with repeats.
func ListOf(numbers []int) NumberList {
	numbers = slices.Compact(slices.Sorted(slices.Values(numbers)))
	var spans []string
	for len(numbers) > 0 {
		span, n := strconv.Itoa(numbers[0]), 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		if n > 1 {
			span += "-" + strconv.Itoa(numbers[n-1])
		}
		spans, numbers = append(spans, span), numbers[n:]
	}
	return NumberList(strings.Join(spans, ","))
}

// Numbers undoes [ListOf].
func (l NumberList) Numbers() (numbers []int) {
	for span := range strings.SplitSeq(string(l), ",") {
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 16)
		high, highErr := strconv.ParseUint(last, 10, 16)
		for n := low; lowErr == nil && highErr == nil && n <= high; n++ {
			numbers = append(numbers, int(n))
		}
	}
	return numbers
}

func (l NumberList) first() NumberList {
	if end := strings.IndexAny(string(l), ",-"); end >= 0 {
		return l[:end]
	}
	return l
}

func (l NumberList) overlaps(other NumberList) bool {
	theirs := other.Numbers()
	return slices.ContainsFunc(l.Numbers(), func(n int) bool { return slices.Contains(theirs, n) })
}
