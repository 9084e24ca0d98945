// The history as charts, and the cluster's map.
import {clock, count, micros} from "./format.js";

const SLOTS = 16384;
const MAP_ROW = 10;
const TICK_STEPS = [3, 20, 120, 300, 900];

const perSecond = field => (point, step) => point[field] / step;

// A line is [label, colour, value of a point, whether it is filled].
const CHARTS = {
  traffic: {format: count, lines: [
    ["Mean", "accent", perSecond("requests"), true],
    ["Busiest 100 ms", "muted", point => point.peak_per_second],
  ]},
  latency: {format: micros, lines: [
    ["Median", "second", point => point.p50_us, true],
    ["p99", "accent", point => point.p99_us],
  ]},
  events: {format: count, lines: [
    ["Misses", "accent", perSecond("misses")],
    ["Evictions", "second", perSecond("evictions")],
    ["Throttled", "warn", perSecond("throttled")],
    ["Errors", "bad", perSecond("errors")],
  ]},
};

// Read at each drawing, so that the charts follow a change between dark and light.
const colour = name => () => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();

function placeTimeTicks(axis) {
  const span = axis.max - axis.min;
  const step = TICK_STEPS.find(each => span / each <= 4) ?? span;
  const margin = span / 10; // a label at the very edge would make the plot shrink and jump
  axis.ticks = [];
  for (let time = Math.ceil((axis.min + margin) / step) * step; time <= axis.max - margin;
    time += step) {
    axis.ticks.push({value: time});
  }
}

function create(canvas, {format, lines}) {
  return new Chart(canvas, {
    type: "line",
    data: {datasets: lines.map(([label, name, , fill = false]) => ({
      label, fill, data: [], pointRadius: 0, borderWidth: name === "muted" ? 1 : 1.75,
      borderColor: colour(name), backgroundColor: () => `${colour(name)()}22`,
    }))},
    options: {
      animation: false,
      parsing: false,
      maintainAspectRatio: false,
      interaction: {mode: "index", intersect: false},
      scales: {
        x: {
          type: "linear", afterBuildTicks: placeTimeTicks, grid: {display: false, drawBorder: false},
          ticks: {callback: clock, color: colour("muted"), maxRotation: 0},
        },
        y: {
          min: 0, suggestedMax: 1, grid: {color: colour("line"), drawBorder: false},
          ticks: {callback: format, color: colour("muted"), maxTicksLimit: 5},
        },
      },
      plugins: {
        legend: {position: "bottom", labels: {boxWidth: 10, boxHeight: 1}},
        tooltip: {callbacks: {
          title: ([item]) => clock(item.parsed.x),
          label: item => `${item.dataset.label}: ${format(item.parsed.y)}`,
        }},
      },
    },
  });
}

export function drawHistory({points, step}, seconds) {
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.font.size = 11;
  const end = points.at(-1)?.time ?? Date.now() / 1000;
  for (const [id, plan] of Object.entries(CHARTS)) {
    const chart = Chart.getChart(id) ?? create(document.getElementById(id), plan);
    plan.lines.forEach(([, , value], index) => {
      chart.data.datasets[index].data = points.map(point => ({x: point.time, y: value(point, step)}));
    });
    Object.assign(chart.options.scales.x, {min: end - Math.max(seconds - step, step), max: end});
    chart.options.plugins.legend.labels.color = colour("muted")();
    chart.update();
  }
}

// The golden ratio keeps neighbours apart, however many there are. No hue looks like an alarm.
export const nodeColour = index => `hsl(${130 + 170 * ((0.52 + 0.618 * index) % 1)} 58% 56%)`;

// A row for primaries, and one for each rank of replica. `names` gives each node its colour.
export function drawMap(canvas, ranges, names) {
  const indexes = new Map(names.map((name, index) => [name, index]));
  const rows = ranges.reduce((most, range) => Math.max(most, 1 + range.replicas.length), 1);
  canvas.width = SLOTS / 4;
  canvas.height = rows * MAP_ROW - 1;
  const context = canvas.getContext("2d");
  context.scale(canvas.width / SLOTS, 1);
  // Slots are dealt out one by one, so they make a picture only when sorted by their holders.
  const widths = new Map();
  for (const {first, last, primary, replicas} of ranges) {
    const holders = [primary, ...replicas].join(" ");
    widths.set(holders, (widths.get(holders) ?? 0) + last - first + 1);
  }
  let left = 0;
  for (const holders of [...widths.keys()].sort()) {
    holders.split(" ").forEach((name, row) => {
      context.fillStyle = indexes.has(name) ? nodeColour(indexes.get(name)) : colour("muted")();
      context.fillRect(left, row * MAP_ROW, widths.get(holders), MAP_ROW - 1);
    });
    left += widths.get(holders);
  }
}
