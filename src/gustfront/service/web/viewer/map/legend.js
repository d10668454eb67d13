// What the picture is of: the badge with its time, and the legend.

import { duration, fullTime, inWords } from "../format.js";
import { layerAt } from "../layers.js";
import { $, element, say } from "../page.js";
import { isOld, now, service } from "../state.js";
import { kindOf } from "../timeline.js";

function titleOf(frame) {
  const distance = duration(frame.time - now());
  // A frame that is made from stations may be dated a few minutes ahead.
  const ago = distance === "0 min" || frame.time > now() ? "now" : `${distance} ago`;
  if (layerAt(frame).query.layer === "estimate") return `Estimate for ${ago}`;
  return {
    observed: `${service.status.forecast.has_stations ? "From stations," : "Observed"} ${ago}`,
    missing: `No data for ${ago}`,
    passed: `Estimate for ${ago}`,
    forecast: `${isOld() ? "Old forecast" : "Forecast"} in ${distance}`,
  }[kindOf(frame)];
}

export function showBadge(frame, hasPicture) {
  const title = hasPicture || kindOf(frame) === "missing" ? titleOf(frame) : "No picture for";
  document.body.classList.toggle("ahead", kindOf(frame) === "forecast");
  document.body.classList.toggle("blank", !hasPicture);
  say("#kind", title);
  say("#clock", fullTime(frame.time));
  $("#badge").hidden = false;
  $("#slider").setAttribute("aria-valuetext", `${title}, ${fullTime(frame.time)}`);
}

function key(className, text, colour = "") {
  const swatch = element("i", className);
  swatch.style.background = colour;
  return element("li", "", swatch, text);
}

export function showLegend(frame) {
  const { caption, scale, format, nothing } = layerAt(frame);
  const keys = [key("nothing", nothing), scale.gap && key("gap", "gap, such as cloud", scale.gap), key("hatched", "unknown")];
  if (service.stations.length) keys.push(key("arrow", "station"), key("arrow late", "late"));
  say("#legend figcaption", caption);
  $("#legend ol").replaceChildren(...scale.levels.map((level, i) => key("", format(level), scale.colours[i])));
  $("#legend ul").replaceChildren(...keys.filter(Boolean));
  $("#legend").hidden = false;
}

export function showOutline(rule) {
  $("#outline").hidden = !rule;
  say("#outline", rule ? `Where the rule of ${rule.site} (${inWords(rule.rule)}) is met at some time` : "");
}
