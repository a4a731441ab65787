export const AXIS_HEIGHT = 26;
export const ROW_HEIGHT = 26;
const BAR_MARGIN = 4;
const NARROWEST_BAR = 3;
const TICK_SPACING = 110;

export function nameTime(micros) {
  if (micros < 1e3) return `${Math.round(micros)} µs`;
  return micros < 1e6 ? `${(micros / 1e3).toFixed(1)} ms` : `${(micros / 1e6).toFixed(1)} s`;
}

function drawAxis(pen, { view, width, height, toX, colour }) {
  const least = (view.span * TICK_SPACING) / width;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
  const [unit, name] = view.start + view.span < 1e6 ? [1e3, "ms"] : [1e6, "s"];
  const digits = Math.max(0, -Math.floor(Math.log10(step / unit)));
  const first = Math.max(0, Math.ceil(view.start / step));
  for (let tick = first; tick <= first + width / TICK_SPACING; tick += 1) {
    const x = Math.round(toX(tick * step));
    pen.fillStyle = colour("line");
    pen.fillRect(x, 0, 1, height);
    const label = `${((tick * step) / unit).toFixed(digits)} ${name}`;
    pen.fillStyle = colour("muted");
    if (x + 5 + pen.measureText(label).width < width) pen.fillText(label, x + 5, AXIS_HEIGHT / 2);
  }
}

function drawLane(pen, lane, top, selected, { width, toX, colour }) {
  const [y, height] = [top + BAR_MARGIN, ROW_HEIGHT - 2 * BAR_MARGIN];
  const extent = (call) => {
    const left = Math.max(-4, toX(call.start));
    const right = Math.max(toX(call.start + call.length), toX(call.start) + NARROWEST_BAR);
    return [left, Math.min(width + 4, right) - left];
  };
  const drawBar = (index, tone) => {
    const call = lane.calls[index];
    const [left, length] = extent(call);
    if (length <= 0) return;
    pen.fillStyle = colour(tone);
    pen.fillRect(left, y, length, height);
    if (length < 2 * NARROWEST_BAR) return;
    pen.fillStyle = colour("surface");
    pen.fillRect(left + length - 1, y, 1, height);
    const earlier = tone === "parting" ? null : lane.calls[index - 1];
    const clear = Math.max(0, left, earlier ? toX(earlier.start + earlier.length) : 0);
    const room = left + length - clear - 12;
    if (room < 30 || pen.measureText(call.name).width > room) return;
    pen.fillStyle = colour("on-bar");
    pen.fillText(call.name, clear + 6, top + ROW_HEIGHT / 2 + 1);
  };
  // A stream's queued calls overlap, and the oldest is the one that runs.
  for (let i = lane.calls.length - 1; i >= 0; i -= 1) drawBar(i, lane.calls[i].state);
  if (lane.marked !== null) drawBar(lane.marked, "parting");
  if (!selected) return;
  const [left, length] = extent(selected);
  pen.strokeStyle = colour("text");
  pen.lineWidth = 2;
  if (length > 0) pen.strokeRect(left - 1, y - 1, length + 2, height + 2);
}

/** A row is a lane, or null beside a group's title. */
export function drawTimeline(canvas, rows, view, selection) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  if (width === 0) return;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  const style = getComputedStyle(canvas);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `12px ${style.fontFamily}`;
  pen.textBaseline = "middle";
  const colours = new Map();
  const colour = (name) => {
    if (!colours.has(name)) colours.set(name, style.getPropertyValue(`--${name}`));
    return colours.get(name);
  };
  const toX = (time) => ((time - view.start) / view.span) * width;
  const frame = { view, width, height, toX, colour };
  drawAxis(pen, frame);
  rows.forEach((lane, row) => {
    const selected = lane === selection.lane && selection.call;
    if (lane) drawLane(pen, lane, AXIS_HEIGHT + row * ROW_HEIGHT, selected, frame);
  });
}
