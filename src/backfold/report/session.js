"use strict";

// The session's data, and the few helpers that every part of the page uses.

const byId = (id) => document.getElementById(id);
const texts = JSON.parse(byId("data").textContent);
const session = texts.pop();
const ADDRESS = /\b(m[0-9a-f]{12})[0-9a-f]{0,20}(?:\.\d{1,6})?\b/g;
const originals = texts.slice(0, session.steps.at(-1).length);
const byAddress = new Map(originals.map((text) => [text.address, text]));
const occurs = session.kinds.map((_, k) => session.steps.some((step) => step.sizes[k]));

const figure = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const colour = (name) => `--colour: var(--${name})`;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const brief = (number) => COMPACT.format(number).replace("K", "k");

/** Children that are strings become text nodes, so a transcript is never parsed as markup. */
function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(byId("chart").namespaceURI, tag), attributes, children);

/** The history with each message's fate, and the request, at one step. */
function sides(step) {
  const stage = session.stages[step.stage];
  const stored = originals.map((text, index) =>
    index < step.length
      ? { text, fate: "kept", reason: "" }
      : { text, fate: "later", reason: "than this step" },
  );
  const changes = session.stages.slice(0, step.stage + 1).flatMap((each) => each.changes);
  for (const [index, fate, reason] of changes.concat(session.unsent)) {
    if (index < step.length) Object.assign(stored[index], { fate, reason });
  }
  const request = stage.texts
    .map((position) => texts[position])
    .concat(originals.slice(stage.length, step.length))
    .map((text) => ({ ...(stored[text.index] ?? { fate: "added", reason: "" }), text }))
    .filter((entry) => entry.fate !== "unsent");
  const system = session.system.map((at) => ({ text: texts[at], fate: "kept", reason: "" }));
  return { stored, request: system.concat(request) };
}
