// The list of jobs, newest first.

import { isRefusal, list } from "./api.js";
import { byId, h, show } from "./dom.js";
import { clip, command, count, elapsed, plural } from "./format.js";
import { badge, empty, Pager, progress, stateFilter } from "./parts.js";
import { jobLink, link, route } from "./route.js";

/** @typedef {import("./api.js").Job} Job */

const pageSize = 10;
const pager = new Pager("jobsFrom", ["Newest", "Newer", "Older"]);

/** The job shown until the user picks one. It stays, so that new jobs do not pull the page away. */
let fallback = "";

export const shownJob = () => route().job || fallback;

/** Lets another job take the place of one that has been pruned. */
export function forgetFallback() {
  fallback = "";
}

/** @param {Job} job */
const row = (job) =>
  h("a", { class: "job", href: jobLink(job.id), "aria-current": String(job.id) === shownJob() && "true" },
    h("div", {}, h("small", {}, job.id), h("b", {}, clip(job.name || command(job.command))), badge(job.state)),
    progress(job),
    h("div", {},
      h("small", {}, job.kind === "farm" ? `${count(job.done)} of ${plural(job.total, "task")}` : plural(job.total, "rank"),
        job.failed > 0 && h("span", { class: "bad" }, ` · ${count(job.failed)} failed`)),
      h("small", {}, elapsed(job))));

export async function refreshJobs() {
  const { jobs: state, jobsFrom: from } = route();
  let page = { items: [], next: "" };
  let nothing = state ? `No ${state} jobs.` : "No jobs yet. Start one with `muster run` or `muster farm`.";
  try {
    page = await list("/v1/jobs", { order: "newest", from, state, limit: pageSize });
  } catch (error) {
    if (!isRefusal(error)) throw error;
    nothing = error.message;
  }
  fallback ||= String((page.items.find((job) => job.state === "running") ?? page.items[0])?.id ?? "");
  show(byId("jobs"),
    h("header", {}, h("h2", {}, "Jobs")),
    stateFilter(state, (jobs) => link({ jobs, jobsFrom: "" })),
    h("div", { class: "list" }, page.items.length ? page.items.map(row) : empty(nothing)),
    pager.buttons(state, page.next));
}
