package daemon

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/store"
)

// metrics measures one daemon. What the state knows is read from it at each scrape.
type metrics struct {
	store  *store.Store
	commit prometheus.Histogram
	fence  prometheus.Histogram

	mu      sync.Mutex
	entered map[fsm.RunID]time.Time // the fences that this node waits in
}

func newMetrics() *metrics {
	seconds := func(name, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(0.00025, 2, 18)})
	}
	return &metrics{
		commit:  seconds("muster_commit_seconds", "Time to commit and apply a log entry, while this daemon is head."),
		fence:   seconds("muster_fence_seconds", "Time from the last of this node's ranks entering a fence to its release."),
		entered: map[fsm.RunID]time.Time{},
	}
}

func (m *metrics) registry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.commit, m.fence, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func (m *metrics) reported(news []fsm.News) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, n := range news {
		if n.Fenced != nil && m.entered[n.Run].IsZero() {
			m.entered[n.Run] = time.Now()
		}
	}
}

// ordered ends the fences that the keeper is about to be released from, and forgets those of runs that are over.
func (m *metrics) ordered(parts []keeper.PartOrder, needs []keeper.Need) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, need := range needs {
		if began, ok := m.entered[need.Run]; ok && need.Release {
			m.fence.Observe(time.Since(began).Seconds())
			delete(m.entered, need.Run)
		}
	}
	maps.DeleteFunc(m.entered, func(run fsm.RunID, _ time.Time) bool {
		return !slices.ContainsFunc(parts, func(p keeper.PartOrder) bool { return p.Run == run })
	})
}

// Describe implements prometheus.Collector.
func (m *metrics) Describe(out chan<- *prometheus.Desc) { prometheus.DescribeByCollect(m, out) }

// Collect implements prometheus.Collector.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	single := func(kind prometheus.ValueType, name, help string, value float64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, value)
	}
	byState := func(name, help string, states []string, counts map[string]int) {
		desc := prometheus.NewDesc(name, help, []string{"state"}, nil)
		for _, state := range states {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(counts[state]), state)
		}
	}
	nodes, jobs, tasks := map[string]int{}, map[string]int{}, map[string]int{}
	var header fsm.Header
	m.store.View(func(state *fsm.State) {
		header = state.Header
		for node := range state.Nodes() {
			nodes[condition(node)]++
		}
		for job := range state.Jobs(0) {
			if jobs[job.State.String()]++; job.Farm != nil {
				for state, n := range job.Counts() {
					tasks[fsm.JobStates[state]] += n
				}
			}
		}
	})
	single(prometheus.CounterValue, "muster_elections_total", "Heads that the cluster has had.", float64(header.Elections))
	single(prometheus.CounterValue, "muster_log_index", "The last log entry that this daemon has applied.", float64(header.Index))
	single(prometheus.GaugeValue, "muster_feed_lag_entries", "Entries that this daemon lacked when it last asked the head.", float64(m.store.Behind()))
	single(prometheus.GaugeValue, "muster_feed_lag_seconds", "Time since this daemon's copy was known to be current. An idle cluster confirms that about once a second.", m.store.SinceContact().Seconds())
	byState("muster_nodes", "Nodes, by state.", []string{"up", "suspect", "draining", "lost", "left"}, nodes)
	byState("muster_jobs", "Jobs that have not been pruned, by state.", fsm.JobStates, jobs)
	byState("muster_tasks", "Tasks of those jobs, by state.", fsm.JobStates, tasks)
}
