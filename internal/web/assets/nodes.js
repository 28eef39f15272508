// The map of nodes: cards while they fit, then a cell for each.

import { list } from "./api.js";
import { byId, h, show } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { link, route } from "./route.js";

/** @typedef {import("./api.js").ClusterNode} ClusterNode */

const mostCards = 18;
const mostNamed = 8;
const troubles = ["suspect", "lost", "draining", "left"];

/** @type {ClusterNode[]} */
let nodes = [];
let due = 0;

export async function refreshNodes() {
  if (performance.now() >= due) {
    const all = [];
    let from = "";
    do {
      const page = await list("/v1/nodes", { from, limit: 4096 });
      all.push(...page.items);
      from = page.next;
    } while (from);
    // The list grows with the cluster, so a larger one is asked for less often.
    [nodes, due] = [all, performance.now() + 2 * all.length];
  }
  draw();
}

/** Ranks take slots, and tasks take CPUs. @param {ClusterNode} node */
const load = (node) => Math.min(node.ranks / (node.slots || 1) + node.tasks / (node.cpus || 1), 1);

/** @param {ClusterNode} node */
const work = (node) => [node.ranks && plural(node.ranks, "rank"), node.tasks && plural(node.tasks, "task")].filter(Boolean).join(", ") || "idle";

/** @param {ClusterNode} node */
const describe = (node) => [
  node.name, node.role, node.state, work(node), plural(node.slots, "slot"), plural(node.cpus, "CPU"),
  node.memory && bytes(node.memory), node.gpus?.length && plural(node.gpus.length, "GPU"), node.arch,
].filter(Boolean).join(" · ");

/** @param {ClusterNode} node @param {boolean} asCard */
function tile(node, asCard) {
  const chosen = node.name === route().node;
  return h("a", {
    class: "node", href: link({ node: chosen ? "" : node.name, tasksFrom: "" }), title: describe(node), style: `--load: ${load(node).toFixed(2)}`,
    "data-state": node.state, "data-role": node.role, "aria-current": chosen && "true", tabindex: !asCard && -1,
  }, asCard && [
    h("b", {}, node.name), h("em", {}, node.role),
    h("span", {}, node.state === "up" ? work(node) : node.state), h("div", { class: "progress" }, h("i")),
  ]);
}

/** @param {string} label @param {Record<string, string>} attributes */
const key = (label, attributes) => h("span", {}, h("i", { class: "swatch", "data-state": "up", ...attributes }), label);

function legend() {
  return h("div", { class: "legend" },
    key("idle", { style: "--load: 0" }), key("full", { style: "--load: 1" }), key("head", { "data-role": "head" }), key("voter", { "data-role": "voter" }),
    troubles.map((state) => {
      const n = nodes.filter((node) => node.state === state).length;
      return n > 0 && key(`${count(n)} ${state}`, { "data-state": state });
    }));
}

/** Names the nodes that matter most, since cells have no room for names. */
function notable() {
  const named = [...nodes.filter((node) => node.role === "head"), ...troubles.flatMap((state) => nodes.filter((node) => node.state === state))];
  const unique = [...new Set(named)];
  return h("p", { class: "notable" },
    unique.slice(0, mostNamed).map((node) => h("a", { class: "badge", "data-state": node.state, href: link({ node: node.name, tasksFrom: "" }) },
      `${node.name} ${node.state === "up" ? node.role : node.state}`)),
    unique.length > mostNamed && `and ${count(unique.length - mostNamed)} more`);
}

function draw() {
  const asCards = nodes.length <= mostCards;
  const up = nodes.filter((node) => node.state === "up");
  const slots = up.reduce((sum, node) => sum + node.slots, 0);
  const busy = up.reduce((sum, node) => sum + node.slots * load(node), 0);
  const chosen = nodes.find((node) => node.name === route().node);
  const side = Math.round(Math.min(Math.max(Math.sqrt(190_000 / nodes.length) - 2, 7), 40));
  show(byId("nodes"),
    h("header", {}, h("h2", {}, "Nodes"), h("small", {}, `${plural(slots, "slot")}, ${Math.round((100 * busy) / (slots || 1))}% busy`), !asCards && legend()),
    h("div", { class: asCards ? "cards" : "cells", style: `--side: ${side}px` }, nodes.map((node) => tile(node, asCards))),
    !asCards && notable(),
    chosen && h("p", { class: "chosen" }, describe(chosen)));
}
