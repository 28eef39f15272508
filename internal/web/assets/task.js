// The drawer for one task or rank: why it stands as it does, and its output.

import { get, isRefusal } from "./api.js";
import { byId, h, show } from "./dom.js";
import { bytes, clip, clock, elapsed } from "./format.js";
import { badge, button, empty, facts, prose } from "./parts.js";
import { link, route } from "./route.js";

/** @typedef {import("./api.js").Process} Process */
/** @typedef {{text: string, skipped: number}} Excerpt */
/** @typedef {{stdout?: Excerpt, stderr?: Excerpt, cut?: string}} Output */

const drawer = /** @type {HTMLDialogElement} */ (byId("task"));
const body = drawer.appendChild(h("div"));
const outputs = drawer.appendChild(h("div", { id: "output" }));

/** The latest question for output. An answer to an earlier one is dropped. */
let asked = { path: "", version: "", due: 0 };

export async function refreshTask() {
  const { job, task: rank } = route();
  if (!job || !rank) return drawer.close();
  const path = `/v1/jobs/${job}/procs/${rank}`;
  const close = h("span", { class: "end" }, button("Close", link({ task: "" })));
  try {
    const [task, why] = await Promise.all([get(path), get(`${path}/why`)]);
    show(body,
      h("header", {}, h("h2", {}, `${task.input ? "Task" : "Rank"} ${job}.${rank}`), badge(task.state), close),
      h("dl", {}, facts({
        Node: task.node, PID: task.pid || "", Attempts: task.attempts || "", Exit: task.exit_code, Started: task.started && clock(task.started),
        Time: elapsed(task), "Peak memory": task.peak_memory && bytes(task.peak_memory),
      })),
      task.input && [h("h3", {}, "Input"), h("code", {}, clip(task.input.join(", "), 4000))],
      h("h3", {}, "Why"), h("div", { class: "why" }, (why ?? []).map((line) => h("p", {}, line))));
    refreshOutput(path, task);
  } catch (error) {
    if (!isRefusal(error)) throw error;
    asked = { path: "", version: "", due: 0 };
    show(body, h("header", {}, close), empty(error.message));
    show(outputs);
  }
  if (!drawer.open && route().task) drawer.showModal();
}

/** Output may be on a node that is slow or lost, so nothing waits for it. @param {string} path @param {Process} task */
async function refreshOutput(path, task) {
  const version = `${task.state} ${task.attempts}`;
  if (path === asked.path && version === asked.version && performance.now() < asked.due) return;
  if (path !== asked.path) show(outputs, empty("Reading the output…"));
  const question = (asked = { path, version, due: Infinity });
  /** @type {Output} */
  const output = await get(`${path}/output`).catch((error) => ({ cut: error.message }));
  // Each reading starts from the beginning, so long output is read less often.
  if (task.state === "running" || !output.stdout) question.due = performance.now() + (output.stdout?.skipped || output.stderr?.skipped ? 10_000 : 2000);
  if (question !== asked) return;
  const streams = ["stdout", "stderr"].filter((name) => output[name]?.text);
  const unfinished = task.input && ["pending", "running"].includes(task.state);
  show(outputs,
    streams.map((name) => [
      h("h3", {}, name, output[name].skipped > 0 && h("small", {}, ` after the first ${bytes(output[name].skipped)}`)),
      h("pre", { class: name, tabindex: 0 }, output[name].text),
    ]),
    output.cut
      ? h("p", { class: "bad" }, prose(`Output is missing here (${output.cut}). Try \`muster logs ${task.job}.${task.rank}\`.`))
      : streams.length === 0 && empty(unfinished ? "A task's output appears when it ends." : "No output."));
}

// It closes without waiting for a refresh, which needs a cluster that answers.
addEventListener("hashchange", () => {
  if (!route().task) drawer.close();
});
drawer.addEventListener("click", (event) => {
  if (event.target === drawer && event.offsetX < 0) drawer.close(); // on the backdrop
});
drawer.addEventListener("close", () => {
  if (route().task) location.hash = link({ task: "" });
});
