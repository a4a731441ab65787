import { counted, html } from "./dom.js";
import { AXIS_HEIGHT, drawTimeline, nameTime, ROW_HEIGHT } from "./timeline_canvas.js";

const SHORTEST_SPAN = 20;
const CALLS_SHOWN_AT_FIRST = 14;
const ZOOM_STEP = 2;
const TONES = {
  finished: "finished",
  pending: "never finished",
  failed: "failed",
  unknown: "finish not seen",
  captured: "captured in a graph",
  parting: "where the ranks diverge",
};

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

function decodeLane(lane, texts) {
  const calls = lane.calls.map(([start, length, position, ...indices]) => {
    const [state, name, operands, labels, where, source] = indices.map((index) => texts[index]);
    return { start, length, position, state, name, operands, labels, where, source };
  });
  return { ...lane, calls };
}

function nearestCall(lane, time) {
  const distance = (call) => Math.max(0, call.start - time, time - call.start - call.length);
  return lane.calls.reduce((best, call) => (distance(call) < distance(best) ? call : best));
}

function bandTitle(band) {
  const remarks = [
    band.groupsAlike > 0 && `stands for ${counted(band.groupsAlike, "more group")}`,
    band.ranksLeftOut > 0 && `${counted(band.ranksLeftOut, "rank")} not shown`,
  ];
  return html(
    "div.band",
    {},
    html("strong", {}, band.name),
    remarks.map((remark) => remark && ` · ${remark}`),
  );
}

export class Timeline {
  rows = [];
  view = { start: 0, span: 1 };
  selection = {};
  canvas = html("canvas", {
    tabindex: 0,
    role: "application",
    "aria-label": "Timeline of calls",
    "aria-describedby": "timeline-keys",
  });
  detail = html("div.detail", { "aria-live": "polite" });
  range = html("output.muted");

  constructor({ bands, texts }) {
    const names = [];
    for (const band of bands) {
      const lanes = band.lanes.map((lane) => decodeLane(lane, texts));
      this.rows.push(null, ...lanes);
      names.push(
        bandTitle(band),
        lanes.map(({ ranks, culprit }) =>
          html(`div.lane.${culprit ? "culprit" : ""}`, { title: ranks }, ranks),
        ),
      );
    }
    this.lanes = this.rows.filter((lane) => lane?.calls.length > 0);
    this.calls = this.lanes.flatMap((lane) => lane.calls);
    this.end = this.calls.reduce((end, call) => Math.max(end, call.start + call.length), 1);
    this.node = this.#layOut(names);
    this.#listen();
    this.#showCause();
  }

  #layOut(names) {
    const button = (text, click) => html("button", { type: "button", click }, text);
    const tones = new Set(this.calls.map((call) => call.state));
    if (this.lanes.some((lane) => lane.marked !== null)) tones.add("parting");
    const legend = Object.entries(TONES).map(
      ([tone, text]) => tones.has(tone) && html(`span.legend.${tone}`, {}, text),
    );
    const plot = html("div.plot", {}, html("div.names", {}, names), this.canvas);
    plot.style.setProperty("--row", `${ROW_HEIGHT}px`);
    plot.style.setProperty("--axis", `${AXIS_HEIGHT}px`);
    this.canvas.style.height = `${AXIS_HEIGHT + this.rows.length * ROW_HEIGHT + 6}px`;
    const tools = html(
      "div.tools",
      {},
      button("Zoom in", () => this.#zoom(1 / ZOOM_STEP)),
      button("Zoom out", () => this.#zoom(ZOOM_STEP)),
      button("Show all", () => this.#show(0, Infinity)),
      button("Reset", () => this.#showCause()),
      this.range,
      html("span.legends", {}, legend),
    );
    const keys =
      "Arrow keys or a click choose a call. + and − or Ctrl and the wheel zoom. " +
      "Shift and an arrow, or a drag, move. 0 shows all.";
    return [
      html("div.card.timeline", {}, tools, this.detail, plot),
      html("p.note.rest", { id: "timeline-keys" }, keys),
    ];
  }

  #listen() {
    const { canvas } = this;
    const timeAt = (event) =>
      this.view.start + (event.offsetX / canvas.clientWidth) * this.view.span;
    const drag = (pixels) => this.#move(pixels / canvas.clientWidth);
    canvas.addEventListener("keydown", (event) => this.#onKey(event));
    canvas.addEventListener("wheel", (event) => {
      const zooms = event.ctrlKey || event.metaKey;
      if (!zooms && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
      event.preventDefault();
      if (zooms) this.#zoom(2 ** clamp(event.deltaY / 100, -1, 1), timeAt(event));
      else drag(event.deltaX);
    });
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      const lane = this.rows[Math.floor((event.offsetY - AXIS_HEIGHT) / ROW_HEIGHT)];
      if (lane?.calls.length > 0) this.#select(lane, nearestCall(lane, timeAt(event)));
    });
    canvas.addEventListener("pointermove", (event) => {
      if (canvas.hasPointerCapture(event.pointerId)) drag(-event.movementX);
    });
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  #onKey(event) {
    const sideways = (step) => (event.shiftKey ? this.#move(step / 4) : this.#stepCall(step));
    const action = {
      ArrowLeft: () => sideways(-1),
      ArrowRight: () => sideways(1),
      ArrowUp: () => this.#stepLane(-1),
      ArrowDown: () => this.#stepLane(1),
      Home: () => this.#stepCall(-Infinity),
      End: () => this.#stepCall(Infinity),
      "+": () => this.#zoom(1 / ZOOM_STEP),
      "=": () => this.#zoom(1 / ZOOM_STEP),
      "-": () => this.#zoom(ZOOM_STEP),
      0: () => this.#show(0, Infinity),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  #stepCall(step) {
    const { lane, call } = this.selection;
    const index = clamp(lane.calls.indexOf(call) + step, 0, lane.calls.length - 1);
    this.#goTo(lane, lane.calls[index]);
  }

  #stepLane(step) {
    const { lane, call } = this.selection;
    const next = this.lanes[clamp(this.lanes.indexOf(lane) + step, 0, this.lanes.length - 1)];
    const twin = next.calls.find((it) => it.position === call.position && it.name === call.name);
    this.#goTo(next, twin ?? nearestCall(next, call.start));
  }

  #goTo(lane, call) {
    const { start, span } = this.view;
    if (call.start < start || call.start > start + span) this.#show(call.start - span / 2, span);
    this.#select(lane, call);
  }

  #select(lane, call) {
    this.selection = { lane, call };
    const time = nameTime(call.length);
    const outcome = {
      finished: `took ${time}`,
      pending: `unfinished after ${time}`,
      failed: `failed after ${time}`,
    }[call.state];
    this.detail.replaceChildren(
      html("strong", {}, `${lane.ranks}, call ${call.position}`),
      html("code", {}, call.operands),
      html("span.where", { title: call.source }, call.where),
      html("span.muted", {}, outcome ?? TONES[call.state]),
      html("code", { title: call.labels }, call.labels),
    );
    this.draw();
  }

  // Opens on the calls that lead to where the ranks part or get stuck, or else on the last ones.
  #showCause() {
    const stuckAt = (lane) => lane.calls.findIndex((call) => call.state === "pending");
    const merit = (lane) => 4 * (lane.marked !== null) + 2 * (stuckAt(lane) >= 0) + lane.culprit;
    const lane = this.lanes.reduce((best, each) => (merit(each) > merit(best) ? each : best));
    const index = lane.marked ?? (stuckAt(lane) >= 0 ? stuckAt(lane) : lane.calls.length - 1);
    const call = lane.calls[index];
    const from = lane.calls[Math.max(0, index - CALLS_SHOWN_AT_FIRST)].start;
    const lead = call.start - from || call.length;
    this.#show(from - lead / 30, 1.3 * lead);
    this.#select(lane, call);
  }

  #zoom(factor, chosen) {
    const { start, span } = this.view;
    const selected = this.selection.call.start;
    const isInView = selected >= start && selected <= start + span;
    const anchor = chosen ?? (isInView ? selected : start + span / 2);
    const zoomed = Math.max(SHORTEST_SPAN, span * factor);
    this.#show(anchor - ((anchor - start) * zoomed) / span, zoomed);
  }

  #move(share) {
    this.#show(this.view.start + share * this.view.span, this.view.span);
  }

  #show(start, wanted) {
    const margin = this.end / 50;
    const span = clamp(wanted, SHORTEST_SPAN, this.end + 2 * margin);
    this.view = {
      start: clamp(start, -Math.min(margin, span / 4), this.end + margin - span),
      span,
    };
    this.range.value = `${nameTime(Math.min(span, this.end))} of ${nameTime(this.end)}`;
    this.draw();
  }

  draw() {
    drawTimeline(this.canvas, this.rows, this.view, this.selection);
  }
}
