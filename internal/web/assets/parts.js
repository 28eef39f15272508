// The small pieces that several panels share.

import { h } from "./dom.js";
import { link, route } from "./route.js";

export const states = ["running", "pending", "done", "failed", "cancelled"];

/** @param {string} state */
export const badge = (state) => h("span", { class: "badge", "data-state": state }, state);

/** Sets what is between backquotes as code. It is for Muster's words, and not users'. @param {string} text */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("kbd", {}, part) : part));

/** @param {string} text */
export const empty = (text) => h("p", { class: "empty" }, prose(text));

/** Lists the named values that are not empty. @param {Record<string, import("./dom.js").Child>} values */
export const facts = (values) =>
  Object.entries(values).map(([name, value]) => (value || value === 0) && h("div", {}, h("dt", {}, name), h("dd", {}, value)));

/** @param {import("./api.js").Job} job */
export function progress(job) {
  const parts = ["done", "failed", "cancelled", "running"].filter((state) => job[state] > 0);
  return h("div", { class: "progress", role: "img", "aria-label": `${job.done} of ${job.total} done` },
    parts.map((state) => h("i", { "data-state": state, style: `width: ${(100 * job[state]) / job.total}%` })));
}

/**
 * @param {string} chosen @param {(state: string) => string} linkTo
 * @param {(state: string) => string} [tally] says how many are in a state
 */
export const stateFilter = (chosen, linkTo, tally) =>
  h("nav", { class: "filter", "aria-label": "Filter by state" }, ["", ...states].map((state) =>
    h("a", { href: linkTo(state), "data-filter": state, "aria-current": state === chosen && "true" }, state || "all", tally && h("b", {}, tally(state)))));

/** @param {string} label @param {string | false} href */
export const button = (label, href) => h("a", { class: "button", href }, label);

/** Pages through a list that says only where its next page is, by remembering the way back. */
export class Pager {
  /** @type {Map<string, string>} */
  #previous = new Map();
  #list = "";

  /** @param {"jobsFrom" | "tasksFrom"} field @param {[string, string, string]} labels of the first, previous and next page */
  constructor(field, labels) {
    this.field = field;
    this.labels = labels;
  }

  /** @param {string} list identifies the list and its filters @param {string} next @param {object} [also] changes to make with a turn */
  buttons(list, next, also) {
    const from = route()[this.field];
    if (list !== this.#list) this.#previous.clear();
    this.#list = list;
    if (next) this.#previous.set(next, from);
    const targets = [from ? "" : undefined, from ? this.#previous.get(from) : undefined, next || undefined];
    return Boolean(from || next) && h("nav", { class: "pager" },
      targets.map((to, i) => button(this.labels[i], to !== undefined && link({ ...also, [this.field]: to }))));
  }
}
