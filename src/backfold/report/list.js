
// A list of messages. Only the rows in sight exist, so its length costs nothing.

const ROW = parseFloat(getComputedStyle(document.body).getPropertyValue("--row"));
const PREVIEW_CHARS = 160;

class List {
  entries = [];

  constructor(box, choose) {
    this.box = box;
    this.rows = box.appendChild(element("div"));
    box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
    box.addEventListener("click", (event) => {
      const row = event.target.closest(".row");
      if (row) choose(this.entries[row.dataset.at].text);
    });
    box.addEventListener("keydown", (event) => {
      const page = Math.floor(box.clientHeight / ROW);
      const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page };
      const by = { ...moves, End: Infinity, Home: -Infinity }[event.key];
      if (!by || !this.entries.length) return;
      event.preventDefault();
      const from = this.at < 0 ? Math.floor(box.scrollTop / ROW) - Math.sign(by) : this.at;
      choose(this.entries[Math.max(0, Math.min(this.entries.length - 1, from + by))].text);
    });
  }

  /** `selected` also stands for the other form, original or edited, of the same message. */
  show(entries, selected, pattern) {
    Object.assign(this, { entries, pattern });
    this.at = entries.findIndex(
      ({ text }) => text === selected || (text.index !== null && text.index === selected?.index),
    );
    this.rows.style.height = `${entries.length * ROW}px`;
    if (this.at >= 0) this.reveal(this.at);
    this.draw();
  }

  reveal(at) {
    const [top, height] = [at * ROW, this.box.clientHeight];
    const beyond = Math.max(this.box.scrollTop - top, top + ROW - this.box.scrollTop - height);
    if (beyond > ROW) this.box.scrollTop = (at - Math.floor(height / ROW / 2)) * ROW;
    else if (beyond > 0) this.box.scrollTop += top < this.box.scrollTop ? -beyond : beyond;
  }

  draw() {
    const first = Math.max(0, Math.floor(this.box.scrollTop / ROW) - 5);
    const visible = this.entries.slice(first, first + Math.ceil(this.box.clientHeight / ROW) + 10);
    this.rows.replaceChildren(...visible.map((entry, n) => this.row(entry, first + n)));
    this.box.setAttribute("aria-activedescendant", `${this.box.id}-${this.at}`);
  }

  row({ text, fate }, at) {
    const sent = ["kept", "shortened", "cleared", "added"].includes(fate);
    const whole = this.pattern ? searchable(text) : text.text || text.reasoning;
    const start = this.pattern ? Math.max(0, whole.search(this.pattern) - 12) : 0;
    const preview = (start ? "…" : "") + whole.slice(start, start + PREVIEW_CHARS);
    const cell = (name, ...content) => element("span", { class: name }, ...content);
    return element(
      "div",
      {
        id: `${this.box.id}-${at}`,
        class: sent ? "row" : "row gone",
        style: `top: ${at * ROW}px; ${colour(fate === "later" ? "faint" : fate)}`,
        role: "option",
        "aria-selected": at === this.at,
        "aria-posinset": at + 1,
        "aria-setsize": this.entries.length,
        "data-at": at,
      },
      cell("number", text.index === null ? "" : String(text.index + 1)),
      cell(text.failed ? "label failed" : "label", text.label),
      cell("preview", ...marked(preview, this.pattern)),
      cell("fate", fate === "kept" ? "" : fate),
      cell("tokens", brief(text.tokens)),
    );
  }
}

const searchable = (text) => (text.reasoning ? `${text.text}\n${text.reasoning}` : text.text);

/** `string` as nodes, with the first matches of `pattern` marked. */
function marked(string, pattern) {
  if (!pattern) return [string];
  const nodes = [];
  let done = 0;
  for (const match of string.matchAll(pattern)) {
    if (nodes.length > 2000) break;
    nodes.push(string.slice(done, match.index), element("mark", {}, match[0]));
    done = match.index + match[0].length;
  }
  return [...nodes, string.slice(done)];
}
