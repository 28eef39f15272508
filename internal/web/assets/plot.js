// A farm's throughput over its life.

import { get } from "./api.js";
import { byId, h, show } from "./dom.js";
import { duration, rate } from "./format.js";

/** @typedef {import("./api.js").Job} Job */
/** @typedef {{seconds: number, rates: number[], sampled: boolean}} Throughput */

const interval = 3000;

/** The latest question. An answer to an earlier one is dropped. */
let asked = { id: 0, ended: undefined, due: 0 };

export function hidePlot() {
  asked = { id: 0, ended: undefined, due: 0 };
  show(byId("plot"));
}

/** Updates the plot if it is due. It is the dearest answer, so nothing waits for it. @param {Job} job */
export async function refreshPlot(job) {
  if (job.kind !== "farm") return hidePlot();
  if (job.id === asked.id && job.ended === asked.ended && performance.now() < asked.due) return;
  if (job.id !== asked.id) draw(job, { seconds: 0, rates: [], sampled: false }, "");
  const question = (asked = { id: job.id, ended: job.ended, due: Infinity });
  const answer = await get(`/v1/jobs/${job.id}/throughput`).catch(() => null); // the banner reports an outage
  if (!answer || !job.ended) question.due = performance.now() + interval;
  if (answer && question === asked) draw(job, answer, "No task has ended.");
}

/** @param {Job} job @param {Throughput} throughput @param {string} ifEmpty */
function draw(job, { seconds, rates, sampled }, ifEmpty) {
  const peak = Math.max(...rates, 0);
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const recent = mean(rates.slice(-Math.ceil(rates.length / 4)));
  const left = !job.ended && recent > 0 && `about ${duration((job.pending + job.running) / recent)} left`;
  const caption = rates.length ? [`${rate(mean(rates))} on average`, left, sampled && "from a sample of tasks"] : [ifEmpty];
  show(byId("plot"),
    h("header", {}, h("h3", {}, "Throughput"), h("small", {}, caption.filter(Boolean).join(" · ")), peak > 0 && h("small", { class: "end" }, `peak ${rate(peak)}`)),
    h("div", { class: "bars", role: "img", "aria-label": "Tasks ended over time" }, rates.map((value, i) =>
      h("i", { style: `height: ${(100 * value) / peak}%`, title: `${rate(value)} at ${duration(((i + 0.5) * seconds) / rates.length)}` }))),
    h("div", { class: "axis" }, seconds > 0 && ["start", duration(seconds / 2), duration(seconds)].map((label) => h("small", {}, label))));
}
