// The header, and the banner that says when the page cannot be believed.

import { Failure } from "./api.js";
import { byId, h, show } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { facts, prose } from "./parts.js";

/** @typedef {import("./api.js").Status} Status */

let lastAnswer = 0;

/** @param {"live" | "stale" | "waiting" | "gone" | "locked"} health @param {string} label @param {string} [headline] @param {string} [detail] */
function showHealth(health, label, headline, detail) {
  document.body.dataset.health = health;
  document.title = health === "live" ? "Muster" : `${label} · Muster`;
  show(byId("health"), label);
  show(byId("banner"), headline && [h("strong", {}, prose(headline)), " ", prose(detail ?? "")]);
}

const asOf = () => (lastAnswer ? `This is how things stood at ${clock(lastAnswer)}.` : "");

/** @param {Status} status */
export function showStatus(status) {
  lastAnswer = Date.now();
  show(byId("summary"), facts({
    Head: h("span", { id: "head" }, status.head || "none"),
    Voters: `${status.voters.length}, ${status.tolerates ? `can lose ${status.tolerates}` : "none to spare"}`,
    Nodes: `${count(status.nodes_up)} of ${count(status.nodes)} up`,
    Jobs: `${count(status.jobs_running)} running, ${count(status.jobs_pending)} pending`,
    Term: status.term,
  }));
  if (!status.stale) return showHealth("live", "Live");
  const age = status.contact_seconds > 0 ? `, last current ${duration(status.contact_seconds)} ago` : "";
  showHealth("stale", "Stale", "No head is in reach.", `This is ${status.answered_by}'s own copy${age}. Nothing new starts until there is a head.`);
}

/** Says that an answer is overdue, unless worse is known. */
export function showWaiting() {
  if ((document.body.dataset.health ?? "live") === "live") showHealth("waiting", "Waiting", "The cluster is slow to answer.", asOf());
}

/** @param {unknown} error */
export function showFailure(error) {
  if (!(error instanceof Failure)) {
    reportError(error);
    showHealth("gone", "Error", "The page could not be updated.", `${asOf()} ${error}`);
  } else if (error.status === 401) {
    showHealth("locked", "Locked", "This browser has no access.", "A dashboard's link works once. Run `muster web` for a new one.");
  } else if (error.status === 0) {
    showHealth("gone", "Disconnected", "`muster web` does not answer.", `${asOf()} It has ended, or the tunnel to it has closed.`);
  } else {
    showHealth("gone", "No cluster", "The cluster does not answer.", `${asOf()} Still trying: ${error.message}.`);
  }
}
