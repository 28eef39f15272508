package main

import (
	"errors"
	"strconv"
	"strings"
)

// size is a flag for memory. Its units are powers of 1024, and a bare number is MiB, as in Slurm.
type size int64

func (*size) Type() string { return "size" }

func (s *size) String() string { return number(int(*s >> 20)) }

func (s *size) Set(text string) error {
	upper := strings.ToUpper(text)
	digits := strings.TrimRight(upper, " KMGTIB")
	unit := strings.TrimSpace(upper[len(digits):])
	shift, known := map[string]int{"": 20, "K": 10, "M": 20, "G": 30, "T": 40}[strings.TrimSuffix(strings.TrimSuffix(unit, "B"), "I")]
	if unit == "B" {
		shift = 0
	}
	n, err := strconv.ParseFloat(digits, 64)
	if n *= float64(int64(1) << shift); err != nil || !known || !(n >= 0 && n < 1<<62) {
		return errors.New("use a size such as 500M or 4G")
	}
	*s = size(n)
	return nil
}
