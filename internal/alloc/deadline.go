package alloc

import (
	"context"
	"os"
	"strconv"
	"strings"
	"time"
)

const (
	queryTimeout = 5 * time.Second
	day          = 24 * time.Hour
	// Slurm ends a job that has no limit a year after its start.
	slurmUnlimited = 364 * day
)

// Deadline returns the end of the allocation, or false if it is unlimited or
// unknown. It reads the environment first, and otherwise asks the scheduler
// through run, which returns a command's stdout and must give up with its
// context. Times that a scheduler prints are read in now's zone.
func Deadline(ctx context.Context, env func(string) string, now time.Time,
	run func(ctx context.Context, argv ...string) ([]byte, error),
) (time.Time, bool) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	c := jobClock{env: env, now: now, ask: func(id string, command ...string) string {
		if run == nil || id == "" || !isDigit(rune(id[0])) { // never an option
			return ""
		}
		out, err := run(ctx, append(command, id)...)
		if err != nil {
			return ""
		}
		return string(out)
	}}
	var end time.Time
	switch Detect(env) {
	case Slurm:
		end = c.slurm()
	case PBS, Torque:
		end = c.pbs()
	case LSF:
		end = c.lsf()
	case GridEngine:
		end = c.gridEngine()
	}
	return end, !end.IsZero()
}

// A jobClock's methods return the job's end, or the zero time.
type jobClock struct {
	env environ
	now time.Time
	ask func(id string, command ...string) string // empty if there is no answer
}

func (c jobClock) slurm() time.Time {
	if end, ok := parseUnix(c.env.get("SLURM_JOB_END_TIME")); ok {
		start, ok := parseUnix(c.env.get("SLURM_JOB_START_TIME"))
		if !ok {
			start = c.now
		}
		if end.Sub(start) >= slurmUnlimited {
			return time.Time{}
		}
		return end
	}
	id := c.env.get("SLURM_JOB_ID", "SLURM_JOBID")
	// One task of an array has the array's id, which would list all of them.
	if array, task := c.env.get("SLURM_ARRAY_JOB_ID"), c.env.get("SLURM_ARRAY_TASK_ID"); array != "" && task != "" {
		id = array + "_" + task
	}
	var end time.Time
	for line := range strings.FieldsSeq(c.ask(id, "squeue", "-h", "-o", "%L", "-j")) { // one per component
		if left, ok := parseDuration(line); ok {
			end = earlier(end, c.now.Add(left))
		}
	}
	return end
}

func (c jobClock) pbs() time.Time {
	if limit, ok := parseDuration(c.env.get("PBS_WALLTIME")); ok && limit > 0 {
		return c.endByFile(c.env.get("PBS_NODEFILE"), limit)
	}
	job := attributes(c.ask(c.env.get("PBS_JOBID"), "qstat", "-f"), "=")
	if left, ok := parseDuration(job["Walltime.Remaining"]); ok {
		return c.now.Add(left)
	}
	limit, ok := parseDuration(job["Resource_List.walltime"])
	if !ok || limit == 0 {
		return time.Time{}
	}
	if start, ok := c.parseDate(job.get("stime", "start_time")); ok {
		return start.Add(limit)
	}
	if used, ok := parseDuration(job["resources_used.walltime"]); ok {
		return c.now.Add(limit - used)
	}
	return c.endByFile(c.env.get("PBS_NODEFILE"), limit)
}

func (c jobClock) lsf() time.Time {
	id := c.env.get("LSB_JOBID")
	if index := c.env.get("LSB_JOBINDEX"); allDigits(index) && index != "0" {
		id += "[" + index + "]"
	}
	// The answer is like "1:30 L", in hours and minutes. E in place of L marks
	// an estimate, at which nothing is killed.
	fields := strings.Fields(c.ask(id, "bjobs", "-noheader", "-o", "time_left"))
	text := fieldAt(fields, 0)
	if strings.Count(text, ":") < 2 {
		text += ":00"
	}
	left, ok := parseDuration(text)
	if !ok || fieldAt(fields, 1) == "E" {
		return time.Time{}
	}
	return c.now.Add(left)
}

func (c jobClock) gridEngine() time.Time {
	job := attributes(c.ask(c.env.get("JOB_ID"), "qstat", "-j"), ":")
	task := c.env.get("SGE_TASK_ID")
	if !allDigits(task) {
		task = "1"
	}
	start, started := c.parseDate(job.get("start_time "+task, "start_time"))
	file := c.env.get("PE_HOSTFILE")
	if spool := c.env.get("SGE_JOB_SPOOL_DIR"); file == "" && spool != "" {
		file = spool + "/environment"
	}
	var end time.Time
	for resource := range strings.SplitSeq(job.get("hard resource_list", "hard_resource_list"), ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(resource), "=")
		limit, ok := parseDuration(value)
		switch {
		case !ok || limit == 0 || name != "h_rt" && name != "s_rt": // the signal at s_rt ends most programs
		case started:
			end = earlier(end, start.Add(limit))
		default:
			end = earlier(end, c.endByFile(file, limit))
		}
	}
	return end
}

// endByFile serves schedulers that tell the limit but not the start. They write
// the job's node file as it starts, so its age is the time already used.
func (c jobClock) endByFile(path string, limit time.Duration) time.Time {
	if info, err := os.Stat(path); err == nil {
		if used := c.now.Sub(info.ModTime()); used > 0 && used < limit {
			limit -= used
		}
	}
	return c.now.Add(limit)
}

func (c jobClock) parseDate(text string) (time.Time, bool) {
	for _, layout := range []string{time.ANSIC, "01/02/2006 15:04:05", time.DateTime} {
		if t, err := time.ParseInLocation(layout, text, c.now.Location()); err == nil {
			return t, true
		}
	}
	return parseUnix(text)
}

func parseUnix(text string) (time.Time, bool) {
	seconds, err := strconv.ParseInt(text, 10, 40)
	return time.Unix(seconds, 0), err == nil && seconds > 0
}

// parseDuration reads [DAYS-][[HOURS:]MINUTES:]SECONDS.
func parseDuration(text string) (time.Duration, bool) {
	const century = 100 * 365 * day // far short of overflow
	days, clock, hasDays := strings.Cut(text, "-")
	if !hasDays {
		days, clock = "0", text
	}
	parts := strings.Split(clock, ":")
	if len(parts) > 3 || hasDays && len(parts) != 3 {
		return 0, false
	}
	units := []time.Duration{time.Hour, time.Minute, time.Second, day}[3-len(parts):]
	var total time.Duration
	for i, part := range append(parts, days) {
		n, err := strconv.ParseUint(part, 10, 63)
		if err != nil || time.Duration(n) > (century-total)/units[i] {
			return 0, false
		}
		total += time.Duration(n) * units[i]
	}
	return total, true
}

// earlier treats the zero time as no limit.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}

// jobAttributes is what qstat prints about one job.
type jobAttributes map[string]string

func attributes(out, separator string) jobAttributes {
	job := jobAttributes{}
	for line := range strings.Lines(out) {
		if key, value, ok := strings.Cut(line, separator); ok {
			job[strings.Join(strings.Fields(key), " ")] = strings.TrimSpace(value)
		}
	}
	return job
}

// get returns the first that is present: the names vary between versions.
func (a jobAttributes) get(names ...string) string {
	return environ(func(name string) string { return a[name] }).get(names...)
}
