// The selected job: its progress, and a page of its tasks.

import { Failure, get, isRefusal, list } from "./api.js";
import { byId, h, show } from "./dom.js";
import { clip, command, count, elapsed } from "./format.js";
import { forgetFallback, shownJob } from "./jobs.js";
import { badge, button, empty, Pager, progress, stateFilter } from "./parts.js";
import { hidePlot, refreshPlot } from "./plot.js";
import { link, route } from "./route.js";

/** @typedef {import("./api.js").Job} Job */

const pageSize = 12;
const pager = new Pager("tasksFrom", ["First", "Previous", "Next"]);

/** A job that has ended changes only with its counts, so its answers are kept until they do. */
let held = { key: "", why: [], page: { items: [], next: "" } };

export async function refreshJob() {
  const id = shownJob();
  if (!id) return showNothing("A job's progress and tasks appear here.");
  try {
    const [job] = (await list("/v1/jobs", { from: id, limit: 1 })).items;
    if (String(job?.id) !== id) throw new Failure(404, `There is no job ${id}. It may have been pruned.`);
    const { tasks: state, tasksFrom: from, node } = route();
    const key = JSON.stringify([job, state, from, node]);
    if (key !== held.key || !job.ended) {
      const [why, page] = await Promise.all([get(`/v1/jobs/${id}/why`), taskPage(job, { from, state, node })]);
      held = { key, why: why ?? [], page };
    }
    drawJob(job, held.why);
    drawTasks(job, held.page);
    refreshPlot(job);
  } catch (error) {
    if (!isRefusal(error)) throw error;
    if (!route().job) forgetFallback();
    showNothing(error.message);
  }
}

/** Spares the daemon a search of every task for a state that none is in. @param {Job} job @param {Record<string, string>} filter */
const taskPage = (job, filter) => (job[filter.state] === 0 ? { items: [], next: "" } : list(`/v1/jobs/${job.id}/procs`, { ...filter, limit: pageSize }));

/** @param {string} why */
function showNothing(why) {
  show(byId("job"), empty(why), shownJob() && h("p", { class: "empty" }, button("Clear the selection", "#all")));
  show(byId("tasks"));
  hidePlot();
}

/** @param {Job} job @param {string[]} why */
function drawJob(job, why) {
  const share = Math.floor((100 * (job.done + job.failed)) / (job.total || 1));
  show(byId("job"),
    h("header", {}, h("h2", {}, `Job ${job.id}`, job.name && ` · ${clip(job.name)}`), badge(job.state),
      h("small", { class: "end" }, [`${share}% ended`, elapsed(job)].filter(Boolean).join(" · "))),
    h("code", {}, clip(command(job.command), 4000)),
    progress(job),
    h("div", { class: "why" }, why.map((line) => h("p", {}, clip(line, 1000)))));
}

/** @param {Job} job @param {{items: import("./api.js").Process[], next: string}} page */
function drawTasks(job, page) {
  const { tasks: state, node } = route();
  const farm = job.kind === "farm";
  const noun = farm ? "task" : "rank";
  const columns = farm ? ["Task", "State", "Input", "Node", "Attempts", "Exit", "Time"] : ["Rank", "State", "PID", "Node", "Attempts", "Exit"];
  const rows = page.items.map((task) => h("tr", {},
    h("td", {}, h("a", { href: link({ job: job.id, task: task.rank }) }, task.rank)),
    [badge(task.state), farm ? clip((task.input ?? []).join(", ")) : task.pid || "", task.node, task.attempts || "", task.exit_code, elapsed(task)]
      .slice(0, columns.length - 1).map((value) => h("td", {}, value))));
  show(byId("tasks"),
    h("header", {},
      stateFilter(state, (tasks) => link({ job: job.id, tasks, tasksFrom: "" }), (of) => count(job[of || "total"])),
      node && button(`on ${node} ×`, link({ node: "", tasksFrom: "" }))),
    h("div", { class: "table" }, rows.length === 0
      ? empty(`No ${state} ${noun}s${node && ` on ${node}`}.`)
      : h("table", {}, h("thead", {}, h("tr", {}, columns.map((name) => h("th", {}, name)))), h("tbody", {}, rows))),
    h("footer", {},
      h("input", { type: "number", min: 0, max: job.total - 1, step: 1, placeholder: `Go to ${noun}`, "aria-label": `Go to ${noun}` }),
      pager.buttons(`${job.id} ${state} ${node}`, page.next, { job: job.id })));
}

byId("tasks").addEventListener("keydown", ({ key, target }) => {
  if (key === "Enter" && target instanceof HTMLInputElement && target.value && target.reportValidity()) {
    location.hash = link({ job: shownJob(), tasks: "", tasksFrom: target.value });
  }
});
