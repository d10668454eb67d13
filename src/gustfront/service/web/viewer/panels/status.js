// The state of the service: the data's age, faults, and what the forecast was made from.

import { clock, duration } from "../format.js";
import { lacksLayer } from "../layers.js";
import { $, element, say } from "../page.js";
import { isOld, now, service } from "../state.js";

function alertOf({ status, lost }) {
  if (lost && !status?.forecast) return "The service does not answer.";
  if (lost) return `The service has not answered since ${clock(status.now)}. Everything shown is old.`;
  const { forecast, reason } = status;
  if (!forecast) return `Waiting for data: ${reason}.`;
  const lines = [
    reason && `${forecast.stale ? "Not current" : "Fault"}: ${reason}.`,
    ...forecast.notes.filter((note) => note !== reason).map((note) => `Note: ${note}.`),
    forecast.fallback && `A simpler model stands in: ${forecast.fallback}.`,
    lacksLayer() && "This forecast lacks the chosen layer, which is shown again when a forecast has it.",
  ];
  return lines.filter(Boolean).join(" ");
}

function ageOf({ status, lost }) {
  if (lost) return "No contact";
  if (!status.forecast) return "No data yet";
  if (status.replay) return `Replay ${status.replay === "ended" ? "ended " : ""}at ${clock(now())}`;
  return status.age_seconds === null ? "Data of unknown age" : `Data ${duration(1000 * status.age_seconds)} old`;
}

export function showStatus() {
  const { status, lost } = service;
  const failing = lost || status.status !== "ok";
  say("#alert", alertOf(service));
  $("#alert").hidden = !alertOf(service);
  say("#age", ageOf(service));
  $("#age").className = `chip ${failing ? "warning" : status.replay ? "" : "clear"}`;
  document.body.classList.toggle("failing", failing && Boolean(status?.forecast));
  if (!status) return;
  $("#problems").hidden = !status.problems.length;
  $("#problems ul").replaceChildren(...status.problems.map((text) => element("li", "", text)));
  const { forecast, replay } = status;
  const notes = [forecast?.simulated && "simulated weather", replay && "replay"].filter(Boolean);
  say("#what", `${status.label ?? ""}${notes.length ? ` (${notes.join(", ")})` : ""}`);
  if (!forecast) return;
  document.body.classList.toggle("stale", isOld());
  const sources = [
    `The model ${forecast.model} made this forecast from the observations of ${clock(forecast.reference_time)}.`,
    forecast.guidance && `Its guidance is ${forecast.guidance}.`,
    forecast.gauges && `Gauges: ${forecast.gauges}.`,
  ];
  say("#sources", sources.filter(Boolean).join(" "));
}
