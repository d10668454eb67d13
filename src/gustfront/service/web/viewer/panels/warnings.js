// The list of sites with its counts and filter, and the history of their warnings.

import { clock, inWords, peakOf, percent } from "../format.js";
import { $, button, element, say } from "../page.js";
import { STANDINGS, isArea, rules, sites, startOf } from "../sites.js";
import { now, service, view } from "../state.js";

const [MAX_RULES, MAX_EVENTS] = [200, 30];
let only = null;

const matches = (name) => name.toLowerCase().includes($("#filter").value.trim().toLowerCase());

function factsOf(rule) {
  const start = rule.start && startOf(rule);
  const facts = [
    service.lost && `last known: ${rule.status}`,
    rule.standing === "unconfirmed" && "the warning is still in force",
    rule.issued && `issued ${clock(rule.issued)}`,
    start && `${start > now() ? "from" : "since"} ${clock(start)}${Date.parse(rule.end) > Math.max(start, now()) ? ` until ${clock(rule.end)}` : ""}`,
    rule.peak !== null && `${rule.unit === "mm" ? "total" : isArea(rule) ? "peak in the area" : "peak"} ${peakOf(rule)}`,
    rule.probability !== null && `chance ${percent(rule.probability)}`,
    rule.basis === "estimated" && "the present value is estimated",
    rule.note,
  ];
  return facts.filter(Boolean).join(" · ");
}

function card(rule, onChoose) {
  const made = button(
    "card",
    () => onChoose({ site: rule.site, rule: rule.rule }),
    element("b", "", rule.site),
    element("span", `chip ${rule.standing}`, rule.standing),
    element("span", "rule", inWords(rule.rule)),
    element("span", "quiet", factsOf(rule)),
  );
  made.dataset.key = `${rule.site}\n${rule.rule}`;
  made.setAttribute("aria-current", rule.site === view.site && (!view.rule || rule.rule === view.rule));
  return element("li", "", made);
}

function counts(all, onChoose) {
  return STANDINGS.flatMap((standing) => {
    const count = all.filter((site) => site.standing === standing).length;
    const toggle = () => {
      only = only === standing ? null : standing;
      showWarnings(onChoose);
    };
    const made = button(`chip ${standing}`, toggle, `${count} ${standing}`);
    made.dataset.key = standing;
    made.setAttribute("aria-pressed", only === standing);
    return count || only === standing ? [made] : [];
  });
}

function showHistory() {
  const events = service.events.filter((event) => (view.site ? event.site === view.site : matches(event.site)));
  const lines = events.slice(0, MAX_EVENTS).map((event) => {
    const told = event.status === "warning" ? [event.start && `from ${clock(event.start)}`, event.peak !== null && `peak ${peakOf(event)}`] : [event.note];
    const details = [inWords(event.rule), ...told].filter(Boolean).join(" · ");
    return element("li", "", `${clock(event.time)} ${event.site}: ${event.event} `, element("span", "quiet", details));
  });
  $("#history").hidden = !service.sites.length;
  say("#history h2", view.site ? `History of warnings at ${view.site}` : "History of warnings");
  $("#history ul").replaceChildren(...(lines.length ? lines : [element("li", "quiet", "The recent log holds no warning.")]));
}

export function showWarnings(onChoose) {
  const [focused, all] = [document.activeElement.dataset.key, sites()];
  const wanted = new Set(all.filter((site) => matches(site.site) && (!only || site.standing === only)).map((site) => site.site));
  const found = rules().filter((rule) => wanted.has(rule.site));
  const more = found.length - MAX_RULES;
  $("#sites").hidden = !all.length;
  $("#counts").replaceChildren(...counts(all, onChoose));
  $("#sites ul").replaceChildren(...found.slice(0, MAX_RULES).map((rule) => card(rule, onChoose)));
  say("#more", more > 0 ? `Use the filter to see the other ${more}.` : found.length ? "" : "No site matches the filter.");
  if (focused) [...document.querySelectorAll("#sites button")].find((each) => each.dataset.key === focused)?.focus({ preventScroll: true });
  showHistory();
}
