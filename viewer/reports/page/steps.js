import { codeLine, counted, html, section, svg } from "./dom.js";
import { nameTime } from "./timeline_canvas.js";

const STEP_PLOT = { width: 1040, left: 84, right: 110, top: 12, bars: 120, gap: 16, foot: 24 };
const MAP_HEIGHT = 320;
const TALLEST_ROW = 22;
const LABEL_HEIGHT = 14;
const FAINTEST = 0.04;

export function slowdownSection(slowdowns) {
  const cards = slowdowns.map(({ cause, summary, sites, advice }) =>
    html(
      "div.card.finding",
      {},
      html("p", {}, html("span.badge.warning", {}, cause), " ", html("strong", {}, summary)),
      sites.map((site) => html("div.frame", {}, codeLine(site))),
      html("p.advice", {}, advice),
    ),
  );
  return section("slowdowns", "Slowdowns", "Time that is lost again and again.", cards);
}

function nameSpan(noun, first, last) {
  return first === last ? `${noun} ${first}` : `${noun}s ${first}-${last}`;
}

function plotLabel(x, y, anchor, text, tone = "") {
  return svg("text", { x, y, "text-anchor": anchor, class: tone }, text);
}

// One long step, such as a checkpoint's, must not flatten all the others.
function ceilingOf(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return Math.max(1, Math.min(sorted.at(-1), 2 * sorted[Math.floor(0.95 * (sorted.length - 1))]));
}

class StepPlot {
  constructor(steps) {
    Object.assign(this, steps);
    const { width, left, right, top, bars, gap } = STEP_PLOT;
    this.rows = steps.columns[0].late.length;
    this.columnWidth = (width - left - right) / steps.columns.length;
    this.rowHeight = Math.min(TALLEST_ROW, MAP_HEIGHT / this.rows);
    this.mapTop = top + bars + gap;
    this.bottom = this.mapTop + this.rows * this.rowHeight;
    this.longest = ceilingOf(steps.columns.map((column) => column.length));
    // Jitter stays pale even where nothing worse happens.
    const worst = ceilingOf(steps.columns.map((column) => Math.max(...column.late)));
    this.darkest = Math.max(worst, this.longest / 4);
  }

  x(column) {
    return STEP_PLOT.left + column * this.columnWidth;
  }

  y(row) {
    return this.mapTop + row * this.rowHeight;
  }

  bars() {
    const { left, top, bars } = STEP_PLOT;
    const width = this.columnWidth > 6 ? this.columnWidth - 1 : this.columnWidth;
    const bar = (index, time, tone) => {
      const height = bars * Math.min(1, time / this.longest);
      return svg("rect", { x: this.x(index), y: top + bars - height, width, height, class: tone });
    };
    return [
      this.columns.map(({ length, lost }, index) => [
        lost > 0 && bar(index, length, "lost"),
        bar(index, Math.max(0, length - lost), "spent"),
      ]),
      plotLabel(left - 8, top + 8, "end", nameTime(this.longest)),
      plotLabel(left - 8, top + bars, "end", "0"),
    ];
  }

  cells() {
    const [width, height] = [this.columnWidth, this.rowHeight];
    const cell = (index, late, row) => {
      const opacity = Math.min(1, late / this.darkest);
      const place = { x: this.x(index), y: this.y(row), width, height };
      return opacity >= FAINTEST && svg("rect", { ...place, opacity, class: "lost cell" });
    };
    const whole = { width: width * this.columns.length, height: height * this.rows };
    return [
      svg("rect", { x: this.x(0), y: this.mapTop, ...whole, class: "ground" }),
      this.columns.map((column, index) => column.late.map((late, row) => cell(index, late, row))),
    ];
  }

  axes() {
    const rowStride = 2 ** Math.ceil(Math.log2(Math.max(1, (1.4 * LABEL_HEIGHT) / this.rowHeight)));
    const columnStride = Math.ceil(110 / this.columnWidth);
    const rank = (row) => `rank ${row * this.ranksPerRow}`;
    return [
      this.columns[0].late.map(
        (_, row) =>
          row % rowStride === 0 &&
          plotLabel(this.x(0) - 8, this.y(row + 0.5) + 4, "end", rank(row)),
      ),
      this.columns.map(
        ({ first }, index) =>
          index % columnStride === 0 &&
          plotLabel(this.x(index), this.bottom + 16, "start", `step ${first}`),
      ),
    ];
  }

  // A row may stand for many ranks, so the few that are far later than the rest are named.
  latestRanks() {
    if (this.ranksPerRow === 1) return [];
    const totals = new Map();
    for (const { late, latest } of this.columns) {
      latest.forEach((rank, row) => {
        totals.set(rank, (totals.get(rank) ?? 0) + late[row]);
      });
    }
    const least = 0.05 * this.darkest * this.columns.length;
    const named = [];
    for (const [rank, total] of [...totals].sort((a, b) => b[1] - a[1]).slice(0, 4)) {
      const y = this.y(Math.floor(rank / this.ranksPerRow) + 0.5) + 4;
      const hasRoom = named.every((other) => Math.abs(other.y - y) >= LABEL_HEIGHT);
      if (total >= least && hasRoom) named.push({ rank, y });
    }
    const x = this.x(this.columns.length) + 6;
    return named.map(({ rank, y }) => plotLabel(x, y, "start", `← rank ${rank}`, "latest"));
  }

  describe(x, y) {
    const column = this.columns[Math.floor((x - this.x(0)) / this.columnWidth)];
    if (!column) return null;
    const lost = column.lost > 0 ? `, of which ${nameTime(column.lost)} lost` : "";
    const step = `${nameSpan("step", column.first, column.last)}: ${nameTime(column.length)}${lost}`;
    const row = Math.floor((y - this.mapTop) / this.rowHeight);
    if (!(column.late[row] > 0)) return step;
    return `${step} · rank ${column.latest[row]} was ${nameTime(column.late[row])} late`;
  }
}

export function stepsSection(steps) {
  const plot = new StepPlot(steps);
  const readout = html("div.readout.muted", {}, "Point at a step or a rank.");
  const picture = svg(
    "svg",
    {
      viewBox: `0 0 ${STEP_PLOT.width} ${plot.bottom + STEP_PLOT.foot}`,
      role: "img",
      "aria-label": "The time of each step, and a map of the ranks that were late in it",
      pointermove: (event) => {
        const box = picture.getBoundingClientRect();
        const scale = STEP_PLOT.width / box.width;
        const [x, y] = [(event.clientX - box.left) * scale, (event.clientY - box.top) * scale];
        readout.textContent = plot.describe(x, y) ?? readout.textContent;
      },
    },
    plot.bars(),
    plot.cells(),
    plot.axes(),
    plot.latestRanks(),
  );
  const notes = [
    "Above, the time of each step, with what was lost in amber.",
    `Below, who was late: full colour is ${nameTime(plot.darkest)} or more.`,
    steps.stepsPerColumn > 1 && `A column is the mean of ${counted(steps.stepsPerColumn, "step")}.`,
    steps.ranksPerRow > 1 && `A row shows the latest of ${counted(steps.ranksPerRow, "rank")}.`,
  ];
  const card = html("div.card.steps", {}, readout, picture);
  return section("steps", "Steps", notes.filter(Boolean).join(" "), card);
}
