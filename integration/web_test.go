package integration

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster-hpc/muster/client"
	"github.com/muster-hpc/muster/fsm"
	"github.com/muster-hpc/muster/internal/api"
	"github.com/muster-hpc/muster/internal/keeper"
	"github.com/muster-hpc/muster/internal/spool"
	"github.com/muster-hpc/muster/internal/web"
	"github.com/muster-hpc/muster/proc"
	"github.com/muster-hpc/muster/transport"
)

// startWeb runs `muster web`, and returns its link.
func (c *cluster) startWeb(flags ...string) (*command, string) {
	c.t.Helper()
	cmd := c.start(append([]string{"web"}, flags...)...).awaitOutput("\n", 1)
	return cmd, strings.TrimSpace(cmd.stdout.String())
}

func (p tab) awaitHealth(health string) {
	p.t.Helper()
	p.await("document.body?.dataset.health", health)
}

// firstPaint waits for every panel to be painted with data, and returns how long after navigation that was.
func (p tab) firstPaint() time.Duration {
	p.t.Helper()
	const marks = `performance.getEntriesByName("painted")`
	p.await(marks+".length", "1")
	took, err := time.ParseDuration(p.eval(marks+"[0].startTime") + "ms")
	check(p.t, err)
	return took
}

// TestWeb shares one browser, as starting it costs more than any of the tests.
func TestWeb(t *testing.T) {
	t.Parallel()
	b := startBrowser(t)
	t.Run("LinkWorksOnce", func(t *testing.T) { webLinkWorksOnce(t, b) })
	t.Run("OutlivesTheHead", func(t *testing.T) { webOutlivesTheHead(t, b) })
	t.Run("KeepsTextAsText", func(t *testing.T) { webKeepsTextAsText(t, b) })
	t.Run("PagesAndFilters", func(t *testing.T) { webPagesAndFilters(t, b) })
	t.Run("MapsAThousandNodes", func(t *testing.T) { webMapsAThousandNodes(t, b) })
}

func webOutlivesTheHead(t *testing.T, b *browser) {
	c := up(t, 3, shortTimeout)
	id := c.farm(shell("1-40", "[ {} -le 30 ] || { "+untilReleased+"; }", "--name", "sweep")...)
	server, link := c.startWeb()
	p := b.open(t, link)
	t.Log("first paint took", p.firstPaint())
	p.awaitCount(`.node[data-state="up"]`, 3)
	showsHead := func(selector string) func() bool { // which a busy browser may change
		return func() bool {
			return strings.Contains(p.eval(fmt.Sprintf("document.querySelector(%q)?.textContent", selector)), c.head())
		}
	}
	c.await("the head on the map", showsHead(`.node[data-role="head"]`))
	p.awaitText(".job", "sweep")
	p.awaitText("#plot", "on average")

	head := c.head()
	c.killNodes(head)
	p.awaitText(`.node[data-state="lost"]`, head)
	c.await("the new head in the summary", showsHead("#head"))
	c.await("the new head in the events", showsHead("#events"))
	c.release()
	c.run("wait", id)
	p.awaitText(".job", "40 of 40 tasks")
	p.awaitHealth("live")

	head = c.head()
	survivors := c.othersThan(head)
	c.killNodes(head)
	p.awaitHealth("stale")
	p.awaitText("#banner", survivors[0]+"'s own copy")
	p.photograph("stale")
	c.killNodes(survivors...)
	p.awaitText("#banner", "The cluster does not answer")
	p.awaitText(".job", "sweep")
	p.photograph("gone")
	c.run("up")
	p.awaitHealth("live")
	server.signal(syscall.SIGINT).wait().expect(0)
	p.awaitText("#banner", "muster web does not answer")
}

func webKeepsTextAsText(t *testing.T, b *browser) {
	const hostile = `<img src=x onerror="window.ran=1"></pre><script>window.ran=1</script>&amp;`
	c := up(t, 1)
	c.write("input", hostile+"\n")
	c.try("farm", "--name", hostile, "--each", "input", "--", "sh", "-c", `echo "$1"; echo "$2" >&2; exit 3`, "sh", "{}", hostile).expect(1)
	_, link := c.startWeb()
	p := b.open(t, link)
	p.click("tbody a", "0")
	for _, selector := range []string{".job b", "#job h2", "#job code", "tbody", "#task code", "pre.stdout", "pre.stderr"} {
		p.awaitText(selector, hostile)
	}
	p.awaitText("#task .why", "3")
	p.photograph("task")
	p.awaitCount("body script, main img, dialog img", 0)
	equal(t, "window.ran", p.eval("window.ran"), "undefined")
	equal(t, "files from elsewhere", p.eval(`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(origin)).length`), "0")

	c.run("run", "-n", "2", "sh", "-c", `seq 100000; echo "end of $MUSTER_RANK"`)
	p.click("#task a", "Close")
	p.click(".job", "ranks")
	p.awaitText("thead", "Rank")
	p.click("tbody a", "1")
	p.awaitText("pre.stdout", "100000\nend of 1")
	p.await(`document.querySelector("pre.stdout").textContent.length`, "65536")
}

func webPagesAndFilters(t *testing.T, b *browser) {
	c := up(t, 1)
	for range 11 {
		c.run("run", "-n", "1", "true")
	}
	c.tryFarm("0-29", "[ {} != 27 ]").expect(1)
	_, link := c.startWeb()
	p := b.open(t, link)
	p.awaitText(".job small", "12")
	p.awaitCount(".job", 10)
	p.click("#jobs a", "Older")
	p.awaitCount(".job", 2)
	p.click("#jobs .filter a", "failed")
	p.awaitCount(".job", 1)

	for _, turn := range [][2]string{{"Next", "12"}, {"Next", "24"}, {"Previous", "12"}} {
		p.click("#tasks .pager a", turn[0])
		p.awaitText("tbody a", turn[1])
	}
	p.click("#tasks .filter a", "failed")
	p.awaitCount("tbody tr", 1)
	p.reload()
	p.awaitText("tbody a", "27")
	p.awaitText("tbody", "node0")
	c.run("prune", "12")
	p.awaitText("#job", "There is no job 12")
	p.awaitHealth("live")
}

func webLinkWorksOnce(t *testing.T, b *browser) {
	c := up(t, 1)
	c.try("web", "--listen", "0.0.0.0:0").expect(125, "only on loopback")
	_, printed := c.startWeb("--json")
	link := parse[struct{ URL string }](t, printed).URL
	bare, _, _ := strings.Cut(link, "#")
	p := b.open(t, bare+"#token=wrong")
	p.awaitHealth("locked")
	p.do("Page.navigate", object{"url": link})
	p.awaitHealth("live")
	equal(t, "the address shown", p.eval("location.href"), bare)
	equal(t, "cookies", p.eval("document.cookie"), "")
	second := b.open(t, link)
	second.awaitHealth("locked")
	second.awaitCount(".node", 0)
	p.reload()
	p.awaitHealth("live")
}

// thousandNodes is a cluster with no jobs and a few nodes in trouble.
func thousandNodes() api.Queries {
	nodes := make([]api.Node, 1000)
	for i := range nodes {
		nodes[i] = api.Node{Name: fmt.Sprintf("n%04d", i), Vpid: proc.Vpid(i), State: "up", Role: "replica", Slots: 64, CPUs: 64, Tasks: min(i*37%101+i/9, 64) * (1 - i/880)}
	}
	nodes[0].Role, nodes[250].Role, nodes[500].Role = "head", "voter", "voter"
	nodes[77].State, nodes[401].State, nodes[402].State, nodes[640].State = "suspect", "lost", "lost", "draining"
	return api.Queries{
		Status: func(context.Context, transport.None) (api.Status, error) {
			return api.Status{Head: "n0000", Term: 1, Voters: []string{"n0000", "n0250", "n0500"}, Tolerates: 1, Nodes: 1000, NodesUp: 997}, nil
		},
		Nodes:  func(context.Context, transport.None) ([]api.Node, error) { return append([]api.Node{}, nodes...), nil },
		Jobs:   func(context.Context, api.JobQuery) (none api.Page[api.Job], _ error) { return none, nil },
		Events: func(context.Context, api.EventQuery) (none api.Page[api.Event], _ error) { return none, nil },
	}
}

func webMapsAThousandNodes(t *testing.T, b *browser) {
	handler, entry := web.Dashboard(web.Source{Queries: thousandNodes()})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	p := b.open(t, server.URL+entry)
	t.Log("first paint took", p.firstPaint())
	p.awaitCount(".node", 1000)
	p.await(`[...document.querySelectorAll(".node")].map(n => n.getBoundingClientRect()).every(r => r.width >= 10 && r.bottom < innerHeight / 2)`, "true")
	p.awaitText(".legend", "2 lost")
	p.click(".notable a", "n0401 lost")
	p.awaitText(".chosen", "n0401 · replica · lost")
	p.photograph("thousand")
}

func runSmallFarms(t testing.TB, g *client.Client, farms int) {
	const atOnce = 50
	list, err := client.Array("1")
	check(t, err)
	var running sync.WaitGroup
	for range atOnce {
		running.Go(func() {
			for range farms / atOnce {
				id, err := g.SubmitFarm(t.Context(), client.FarmSpec{Tasks: list, Command: []string{"true"}})
				if err == nil {
					_, err = g.Wait(t.Context(), id)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
}

// BenchmarkWebFirstPaint times a browser with nothing cached, from navigation
// until every panel is painted, with ten thousand jobs and a million finished tasks in the store.
func BenchmarkWebFirstPaint(b *testing.B) {
	chromium := startBrowser(b)
	g, dir := startNodesFaking(b, 3, func(keeper.Task, *spool.Buffer) fsm.Effort {
		return fsm.Effort{Started: time.Now().UnixNano()} // for the plot
	})
	runSmallFarms(b, g, 10_000)
	runFaked(b, g, 1_000_000/lap)
	c := newCluster(b)
	var paints, plots trials
	for b.Loop() {
		server, link := c.startWeb("--dir", string(dir))
		p := chromium.open(b, link)
		paints = append(paints, p.firstPaint())
		p.awaitText(".job", "1,000,000 of 1,000,000")
		p.awaitText("#plot", "on average")
		plot, err := time.ParseDuration(p.eval(`performance.getEntriesByType("resource").find(r => r.name.endsWith("/throughput")).responseEnd`) + "ms")
		check(b, err)
		plots = append(plots, plot)
		p.photograph("million")
		p.close()
		server.terminate()
	}
	paints.report(b)
	b.ReportMetric(plots.medianMS(), "plot-median-ms")
}
