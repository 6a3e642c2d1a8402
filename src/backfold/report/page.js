
// The page: one state, drawn afresh whenever it changes.

const READER_CHARS = 60_000;
const state = { step: 0, selected: null, pattern: null, losses: false, whole: false, trail: [] };
const choose = (selected) => update({ selected, losses: false, whole: false });
const chart = new Chart(byId("chart"), goTo);
const historyList = new List(byId("history"), choose);
const requestList = new List(byId("request"), choose);

function update(changes) {
  Object.assign(state, changes);
  const step = session.steps[state.step];
  const { stored, request } = sides(step);
  const cutNumber = session.stages[step.stage].cuts;
  const past = stored.slice(0, step.length);
  const matching = (entries) => entries.filter((e) => searchable(e.text).search(state.pattern) >= 0);
  const newest = request.findLast((entry) => entry.text.kind === "summary") ?? request.at(-1);
  const selected = state.selected ?? newest?.text ?? past[0].text;
  drawStep(step, past, cutNumber);
  historyList.show(state.pattern ? matching(stored) : past, selected, state.pattern);
  requestList.show(state.pattern ? matching(request) : request, selected, state.pattern);
  if (!state.selected && !state.pattern && historyList.at < 0) {
    historyList.reveal(request.slice(request.indexOf(newest) + 1)[0]?.text.index ?? past.length - 1);
    historyList.draw();
  }
  drawCounts("history", past, historyList.entries);
  drawCounts("request", request, requestList.entries);
  if (state.losses && cutNumber) drawLosses(cutNumber);
  else drawReader(selected, stored, request);
}

function goTo(index) {
  const step = Math.max(0, Math.min(session.steps.length - 1, index));
  const lasts = state.selected?.index != null && state.selected.index < session.steps[step].length;
  update({ step, selected: lasts ? originals[state.selected.index] : null, trail: [] });
}

function neighbouringCut(direction) {
  const beyond = session.cuts.filter((cut) => (cut.step - 1 - state.step) * direction > 0);
  return beyond.at(direction > 0 ? 0 : -1);
}

function goToCut(direction) {
  const cut = neighbouringCut(direction);
  if (!cut) return;
  state.selected = null;
  goTo(cut.step - 1);
}

const key = (name, value) =>
  element("span", { class: "key", style: colour(name) }, `${name} `, element("b", {}, value));

function drawStep(step, past, cutNumber) {
  const title = `Step ${figure(state.step + 1)} of ${figure(session.steps.length)}`;
  const size = ` ${step.size}, for a history of ${brief(sum(past.map(({ text }) => text.tokens)))}`;
  byId("step-title").replaceChildren(`${title}:`, element("span", {}, size));
  byId("legend").replaceChildren(
    ...session.kinds.flatMap((kind, k) => (occurs[k] ? key(kind, brief(step.sizes[k])) : [])),
  );
  chart.show(state.step);
  byId("previous-cut").ariaDisabled = !neighbouringCut(-1);
  byId("next-cut").ariaDisabled = !neighbouringCut(1);
  byId("previous").ariaDisabled = state.step === 0;
  byId("next").ariaDisabled = state.step === session.steps.length - 1;
  const cut = session.cuts[cutNumber - 1];
  if (!cut) return byId("cut").replaceChildren("No cut has been made by this step.");
  byId("cut").replaceChildren(
    element("b", {}, `Cut ${cutNumber}, before step ${figure(cut.step)}: `),
    `${cut.effect} ${cut.trigger}`,
    element("br"),
    cut.losses.length ? link(cut.verdict, () => update({ losses: true })) : cut.verdict,
  );
}

function drawCounts(side, entries, listed) {
  const counts = new Map();
  for (const { fate } of entries) counts.set(fate, (counts.get(fate) ?? 0) + 1);
  const keys = [...session.outcomes, "added"]
    .filter((fate) => counts.has(fate))
    .map((fate) => key(fate, figure(counts.get(fate))));
  const found = `found in ${counted(listed.length, "message")}`;
  byId(`${side}-count`).replaceChildren(...(state.pattern ? [found] : keys));
  const total = sum(entries.map((entry) => entry.text.tokens));
  let running = 0;
  const stops = entries.flatMap(({ text, fate }, n) => {
    running += text.tokens;
    return fate === entries[n + 1]?.fate ? [] : `var(--${fate}) 0 ${(100 * running) / total}%`;
  });
  byId(`${side}-strip`).style.background = `linear-gradient(to right, ${stops})`;
}

function drawReader(text, stored, request) {
  const entry = stored[text.index] ?? { fate: text.kind === "system" ? "kept" : "added" };
  const sent = request.find((each) => text.index !== null && each.text.index === text.index)?.text;
  const original = originals[text.index];
  const actions = [];
  if (state.trail.length) actions.push(button("← Back", () => update(state.trail.pop())));
  if (original && original !== text) actions.push(button("Original", () => choose(original)));
  else if (sent && sent !== text) actions.push(button("As sent", () => choose(sent)));
  const far = state.pattern && text.text.search(state.pattern) > READER_CHARS - 100;
  const shown = state.whole || far ? text.text : text.text.slice(0, READER_CHARS);
  const rest = `\n\nShow the other ${figure(text.text.length - shown.length)} characters`;
  read(
    original ? `#${text.index + 1} ${text.label}${original === text ? "" : ", as sent"}` : text.label,
    [
      element("span", { class: "fate", style: colour(entry.fate) }, entry.fate),
      ` ${entry.reason ?? ""} · ${counted(text.tokens, "token")}`,
      original ? ` · ${text.address}${original.failed ? " · failed" : ""}` : "",
    ],
    actions,
    [
      element("i", {}, ...marked(text.reasoning && `${text.reasoning}\n\n`, state.pattern)),
      ...linked(shown),
      shown.length < text.text.length ? link(rest, () => update({ whole: true })) : "",
    ],
  );
}

function drawLosses(cutNumber) {
  const losses = session.cuts[cutNumber - 1].losses.toSorted((a, b) => a.regained - b.regained);
  const lines = losses.flatMap((loss) => [
    element(
      "span",
      { class: "fate", style: colour(loss.regained ? "shortened" : "cleared") },
      loss.regained ? "seen again" : "missing",
    ),
    ...linked(` at step ${loss.step}, from ${loss.address}\n`),
    `  ${loss.text}\n`,
  ]);
  const about = "Names and lines that later calls took from before this cut";
  read(`Dropped by cut ${cutNumber}, needed later`, [about], [], lines);
}

function read(title, about, actions, content) {
  const box = byId("reader-text");
  const hadFocus = byId("reader").contains(document.activeElement);
  const position = state.whole ? box.scrollTop : 0;
  byId("reader-title").replaceChildren(title);
  byId("reader-about").replaceChildren(...about);
  byId("reader-actions").replaceChildren(...actions);
  box.replaceChildren();
  for (const node of content) box.append(node);
  const mark = box.querySelector("mark");
  box.scrollTop = mark ? mark.offsetTop - box.offsetTop - 60 : position;
  if (hadFocus) box.focus({ preventScroll: true });
}

/** `string` as nodes, with each address that this session knows as a link to its original. */
function linked(string) {
  const nodes = [];
  let done = 0;
  for (const match of string.matchAll(ADDRESS)) {
    const target = byAddress.get(match[1]);
    if (!target) continue;
    const follow = () => {
      state.trail.push({ selected: state.selected, losses: state.losses });
      choose(target);
    };
    nodes.push(...marked(string.slice(done, match.index), state.pattern), link(match[0], follow));
    done = match.index + match[0].length;
  }
  return nodes.concat(marked(string.slice(done), state.pattern));
}

function acting(node, action) {
  node.addEventListener("click", (event) => {
    event.preventDefault();
    action();
  });
  return node;
}
const link = (text, action) => acting(element("a", { href: "#" }, text), action);
const button = (text, action) => acting(element("button", {}, text), action);

function search(query) {
  const escaped = query.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = escaped ? new RegExp(escaped, "gi") : null;
  const first = pattern && originals.find((text) => searchable(text).search(pattern) >= 0);
  update({ pattern, selected: byAddress.get(query.trim()) ?? first ?? state.selected, losses: false });
}

const SHORTCUTS = {
  ArrowLeft: () => goTo(state.step - 1),
  ArrowRight: () => goTo(state.step + 1),
  "[": () => goToCut(-1),
  "]": () => goToCut(1),
  "/": () => byId("search").select(),
};
const ON_CHART = { Home: () => goTo(0), End: () => goTo(Infinity) };
const IN_SEARCH = { Enter: () => byId("history").focus() };

document.addEventListener("keydown", (event) => {
  const keys = { search: IN_SEARCH, chart: { ...SHORTCUTS, ...ON_CHART } }[event.target.id];
  const action = (keys ?? SHORTCUTS)[event.key];
  if (!action || event.metaKey || event.altKey !== event.ctrlKey) return; // Both are AltGr.
  event.preventDefault();
  action();
});
byId("search").addEventListener("input", (event) => search(event.target.value));
acting(byId("previous"), SHORTCUTS.ArrowLeft);
acting(byId("next"), SHORTCUTS.ArrowRight);
acting(byId("previous-cut"), SHORTCUTS["["]);
acting(byId("next-cut"), SHORTCUTS["]"]);
acting(byId("theme"), () => {
  const root = document.documentElement.style;
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  root.colorScheme = root.colorScheme ? "" : dark ? "light" : "dark";
});

const asked = Number(new URLSearchParams(location.hash.slice(1)).get("step"));
goTo((Math.trunc(asked) || session.steps.length) - 1);
