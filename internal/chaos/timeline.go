package chaos

import (
	"html/template"
	"io"
	"strconv"
)

const timelinePage = `<!doctype html>
<meta charset="utf-8"><title>Muster chaos, seed {{.Seed}}</title>
<style>
body { font: 14px system-ui, sans-serif; margin: 2em; } table { border-collapse: collapse; width: 100%; }
td, th { padding: 2px 8px; text-align: left; white-space: nowrap; } tr:nth-child(even) { background: #8881; }
.lane { position: relative; width: 60%; } .lane div { position: absolute; top: 20%; height: 60%; min-width: 2px; }
.whole { background: #e9c46a; } .recovery { background: #d1495b; } li { color: #d1495b; }
</style>
<h1>Seed {{.Seed}}: {{len .Faults}} faults, {{len .Findings}} findings</h1>
<ul>{{range .Findings}}<li>{{.}}{{end}}</ul>
<p>{{.Operations}} key-value operations and {{.Jobs}} jobs in {{printf "%.1f" .Seconds}} s. Each bar runs from a fault
<span class="recovery">to the next acknowledged write</span>, and <span class="whole">until the cluster was whole again</span>.
<table><tr><th>At<th>Fault<th>Node<th>Write after<th>Whole after<th>
{{range .Faults}}<tr><td>{{printf "%.2f" .At}} s<td>{{.What}}<td>{{.Node}}{{if eq .Aim "head"}} (head){{end}}
<td>{{printf "%.3f" .Recovery}} s<td>{{printf "%.2f" .Whole}} s<td class="lane">
<div class="whole" style="left: {{share .At}}%; width: {{share .Whole}}%"></div>
<div class="recovery" style="left: {{share .At}}%; width: {{share .Recovery}}%"></div>
{{end}}</table>
`

// WriteTimeline writes the report as a page that needs nothing else.
func (r *Report) WriteTimeline(w io.Writer) error {
	share := func(seconds float64) string { return strconv.FormatFloat(100*seconds/r.Seconds, 'f', 3, 64) }
	return template.Must(template.New("").Funcs(template.FuncMap{"share": share}).Parse(timelinePage)).Execute(w, r)
}
