// The timeline, newest first.

import { list } from "./api.js";
import { byId, h, show } from "./dom.js";
import { clock } from "./format.js";
import { button, empty } from "./parts.js";
import { jobLink, link, route } from "./route.js";

const pageSize = 50;

/** @type {{key: string, events: import("./api.js").ClusterEvent[]}} */
let held = { key: "", events: [] };

/** @param {import("./api.js").Status} status */
export async function refreshEvents(status) {
  const to = Math.min(Number(route().eventsTo) || Infinity, status.last_event);
  const from = Math.max(to - pageSize + 1, 1);
  const key = `${status.cluster} ${to}`;
  if (key !== held.key) {
    const { items } = await list("/v1/events", { from, limit: pageSize });
    held = { key, events: items.filter((event) => event.id <= to).reverse() };
  }
  const older = from > 1 && held.events.at(-1)?.id === from;
  const newer = to + pageSize < status.last_event ? to + pageSize : "";
  show(byId("events"),
    h("header", {}, h("h2", {}, "Events"), (older || to < status.last_event) && h("nav", { class: "pager" },
      button("Newer", to < status.last_event && link({ eventsTo: newer })), button("Older", older && link({ eventsTo: from - 1 })))),
    held.events.length === 0 ? empty(to ? "No events are kept from this time." : "No events yet.") : h("ol", { tabindex: 0 }, held.events.map((event) =>
      h("li", { "data-kind": event.kind },
        h("time", { datetime: event.time, title: event.time }, clock(event.time)),
        h("a", { href: event.job ? jobLink(event.job) : false }, event.message)))));
}
