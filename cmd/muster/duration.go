package main

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"
)

// duration is a flag that takes 90s or 1h30m, and a bare number as seconds, as mpirun does.
type duration struct {
	value *time.Duration
	least time.Duration
}

func (*duration) Type() string { return "duration" }

func (d *duration) String() string {
	if *d.value == 0 {
		return "0"
	}
	return d.value.String()
}

func (d *duration) Set(text string) error {
	value, err := time.ParseDuration(text)
	if err != nil && !strings.ContainsFunc(text, unicode.IsLetter) {
		value, err = time.ParseDuration(text + "s")
	}
	if err != nil {
		return errors.New("use seconds, or a time such as 90s or 1h30m")
	}
	if value < d.least {
		return fmt.Errorf("the least is %v", d.least)
	}
	*d.value = value
	return nil
}
