// The plots of the Training tab. Python gives every number, and this file only paints them.
import { element, short } from "./dom.js";

// The colours of the classes, which can be told apart with any kind of colour blindness.
const COLOURS = [[0, 114, 178], [230, 130, 0], [0, 158, 115], [204, 121, 167], [86, 180, 233], [213, 60, 0], [200, 190, 40], [130, 130, 130]];
const colourOf = (number) => COLOURS[number % COLOURS.length];
const css = (colour) => `rgb(${colour})`;
const EDGE = [110, 110, 110];
const FIELD_PIXELS = 300; // along each side of a boundary, before it is stretched over the plot
const MARGIN = { left: 48, right: 12, top: 8, bottom: 22 };

function rangeOf(numbers, margin = 0) {
  let low = Infinity, high = -Infinity;
  for (const x of numbers) if (Number.isFinite(x)) [low, high] = [Math.min(low, x), Math.max(high, x)];
  if (!(high > low)) return low === high ? [low - 1, low + 1] : [0, 1];
  return [low - margin * (high - low), high + margin * (high - low)];
}

// Round numbers in a range, at least `least` apart.
function ticksOf([low, high], count, least = 0) {
  const rough = Math.max((high - low) / count, least), power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((x) => x * power).find((x) => x >= rough);
  const first = Math.ceil(low / step), length = Math.min(Math.floor(high / step) - first + 1, 20);
  return Array.from({ length }, (_, n) => (first + n) * step);
}

// Clears a canvas, draws its axes, and gives the means to draw inside them in the data's units.
function axes(canvas, xRange, yRange, { isLog = false, counts = false } = {}) {
  const { clientWidth: width, clientHeight: height } = canvas, style = getComputedStyle(canvas);
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const context = canvas.getContext("2d");
  const box = [MARGIN.left, MARGIN.top, width - MARGIN.left - MARGIN.right, height - MARGIN.top - MARGIN.bottom];
  const part = (value, [low, high]) => Math.max(-10, Math.min(10, (value - low) / (high - low)));
  const at = (x, y) => [box[0] + box[2] * part(x, xRange), box[1] + box[3] * (1 - part(y, yRange))];
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: `12px ${style.fontFamily}`, fillStyle: style.color, strokeStyle: style.borderColor });
  context.strokeRect(...box);
  Object.assign(context, { textAlign: "center", textBaseline: "top" });
  for (const x of ticksOf(xRange, box[2] / 60, counts ? 1 : 0)) {
    const label = short(x, 6), half = context.measureText(label).width / 2;
    context.fillText(label, Math.min(at(x, 0)[0], width - half), box[1] + box[3] + 6);
  }
  Object.assign(context, { textAlign: "right", textBaseline: "middle" });
  for (const y of ticksOf(yRange, Math.max(2, box[3] / 28), isLog ? 1 : 0)) {
    context.fillText(short(isLog ? 10 ** y : y), box[0] - 5, at(0, y)[1], box[0] - 6);
  }
  context.rect(...box);
  context.clip();
  return {
    columns: box[2],
    image: (source) => context.drawImage(source, ...box),
    line(xs, ys, colour, dashes = []) {
      Object.assign(context, { strokeStyle: colour ?? style.color, lineWidth: colour ? 2 : 1, lineJoin: "round" });
      context.setLineDash(dashes);
      context.beginPath();
      xs.forEach((x, n) => context.lineTo(...at(x, ys[n])));
      context.stroke();
    },
    dot(x, y, colour, radius = 3.5) {
      Object.assign(context, { fillStyle: colour, strokeStyle: style.backgroundColor, lineWidth: 1 });
      context.setLineDash([]);
      context.beginPath();
      context.arc(...at(x, y), radius, 0, 2 * Math.PI);
      context.fill();
      context.stroke();
    },
  };
}

// The mean of each number and those just before it, `count` in all.
function runningMeans(numbers, count) {
  let sum = 0;
  return numbers.map((x, n) => {
    sum += x - (numbers[n - count] ?? 0);
    // Start afresh now and then, or the rounding of early losses would swamp much smaller ones.
    if (n % count === count - 1) sum = numbers.slice(n + 1 - count, n + 1).reduce((a, b) => a + b);
    return sum / Math.min(n + 1, count);
  });
}

// `passes` of the steps are the program's own. Returns the plot's caption.
export function paintLosses(canvas, each, passes, batches) {
  // The loss jumps from one batch to the next, which would hide how it falls.
  const span = batches <= each.length / 3 ? batches : Math.min(batches, 10);
  const losses = span > 1 ? runningMeans(each, span) : each;
  const [low, high] = rangeOf(losses), last = losses.length - 1;
  const isLog = low > 0 && high > 100 * low;
  const heights = isLog ? losses.map(Math.log10) : losses;
  const plot = axes(canvas, [0, last * 1.02 || 1], rangeOf(isLog ? heights : [0, low, high], 0.06), { isLog, counts: true });
  // With many steps to a pixel, the lowest and the highest of them are drawn, so no spike is lost.
  const stride = Math.ceil(losses.length / plot.columns), steps = [];
  for (let start = 0; start <= last; start += stride) {
    let lowest = start, highest = start;
    for (let step = start; step < start + stride && step <= last; step++) {
      if (heights[step] < heights[lowest]) lowest = step;
      if (heights[step] > heights[highest]) highest = step;
    }
    steps.push(Math.min(lowest, highest), Math.max(lowest, highest));
  }
  const goesOn = passes > 1 && last > passes;
  if (goesOn) plot.line([passes, passes], [-Infinity, Infinity], null, [4, 4]);
  plot.line(steps, steps.map((step) => heights[step]), css(COLOURS[0]));
  plot.dot(last, heights[last], css(COLOURS[0]));
  return `${span > 1 ? `Mean loss of the last ${span} steps` : "Loss at each step"}${isLog ? " (log scale)" : ""}${goesOn ? ". Your program ended at the dashes" : ""}`;
}

// A bar for each weight, on a logarithmic scale from 1e-6 to 100.
export function paintGradients(parent, sliders) {
  const rows = sliders.filter(({ gradients }) => gradients.length).flatMap(({ name, largestGradient: gradient }) => {
    const bar = element("span", { className: "bar" });
    bar.style.width = `${Math.max(0, Math.min(100, (100 * (Math.log10(gradient) + 6)) / 8)) || 0}%`;
    return [element("span", {}, name), element("span", { className: "track" }, bar), element("span", {}, short(gradient, 2))];
  });
  parent.replaceChildren(...rows);
}

// An image of the classes' probabilities on a grid: each pixel has the colour of the likeliest
// class, and a line runs where that changes.
function fieldOf(grid) {
  const size = FIELD_PIXELS, image = new ImageData(size, size), { data } = image;
  const scale = (grid.length - 1) / size, count = grid[0][0].length, classes = new Int16Array(size * size);
  for (let row = 0, pixel = 0; row < size; row++) {
    const y = (size - row - 0.5) * scale, above = grid[Math.floor(y) + 1], up = y % 1;
    const line = grid[Math.floor(y)].map((cell, place) => cell.map((p, n) => p + up * (above[place][n] - p)));
    for (let column = 0; column < size; column++, pixel++) {
      const x = (column + 0.5) * scale, place = Math.floor(x), left = line[place], right = line[place + 1];
      let highest = -Infinity;
      for (let n = 0; n < count; n++) {
        const p = left[n] + (x - place) * (right[n] - left[n]);
        if (p > highest) {
          highest = p;
          classes[pixel] = n;
        }
      }
      const kind = classes[pixel], sureness = (Math.min(highest, 1) * count - 1) / (count - 1);
      const isEdge = (column && classes[pixel - 1] !== kind) || (row && classes[pixel - size] !== kind);
      const colour = isEdge ? EDGE : colourOf(kind);
      for (let channel = 0; channel < 3; channel++) data[4 * pixel + channel] = colour[channel];
      data[4 * pixel + 3] = isEdge ? 255 : 20 + 75 * sureness;
    }
  }
  const canvas = element("canvas", { width: size, height: size });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

function paintBoundary(canvas, { ticks: [xs, ys], grid, points, outputs, targets }) {
  const plot = axes(canvas, rangeOf(xs), rangeOf(ys));
  const [labels, predicted] = [targets, outputs].map((rows) => rows.map((row) => row.indexOf(Math.max(...row))));
  plot.image(fieldOf(grid));
  points.forEach(([x, y], n) => plot.dot(x, y, css(colourOf(labels[n])), points.length < 20 ? 7 : 3.5));
  const right = labels.filter((label, n) => label === predicted[n]).length;
  return `Decision boundary: ${right} of ${labels.length} points are in their own colour`;
}

// The axes follow the targets, and so keep still, unless the outputs would be out of sight.
function paintCurves(canvas, { inputs, outputs, points, targets }, counts = false) {
  const [low, high] = rangeOf(targets.flat(), 0.15), isInSight = outputs.flat().some((y) => y > low && y < high);
  const plot = axes(canvas, rangeOf(inputs, counts ? 0.04 : 0), isInSight ? [low, high] : rangeOf([low, high, ...outputs.flat()], 0.05), { counts });
  outputs[0].forEach((_, column) => {
    const isAlone = outputs[0].length === 1, colour = css(colourOf(isAlone ? 1 : column));
    points.forEach((x, n) => plot.dot(x, targets[n][column], css(colourOf(column))));
    plot.line(inputs, outputs.map((row) => row[column]), colour);
    if (inputs.length === 1) plot.dot(inputs[0], outputs[0][column], colour);
  });
}

// Returns the plot's caption.
export function paintLearned(canvas, learned) {
  const { ticks = [], grid, points, threshold } = learned;
  if (ticks.length === 2) return paintBoundary(canvas, learned);
  // A model with one output for two classes is shown by its second class.
  const shown = (rows) => (Number.isFinite(threshold) ? rows.map((row) => row.slice(1)) : rows);
  if (ticks.length) {
    paintCurves(canvas, { inputs: ticks[0], outputs: shown(grid), points: points.flat(), targets: shown(learned.targets) });
    return "Fitted curve (line) and data (dots)";
  }
  const column = (numbers) => [numbers].flat(Infinity).map((x) => [Number(x)]);
  const outputs = column(shown(learned.outputs)), order = outputs.map((_, n) => n);
  let targets = column(shown(learned.targets));
  const classes = outputs.length / targets.length; // a class number stands for a one-hot row
  if (classes > 1) targets = order.map((n) => [Number(targets[Math.floor(n / classes)][0] === n % classes)]);
  // Samples that follow one another smoothly, as those of a series do, are best seen in order.
  const [low, high] = rangeOf(targets.flat()), jumps = order.slice(1).map((n) => Math.abs(targets[n] - targets[n - 1]));
  if (order.length <= 12 || jumps.reduce((a, b) => a + b) / jumps.length < 0.12 * (high - low)) {
    paintCurves(canvas, { inputs: order, points: order, outputs, targets }, true);
    return "Outputs (line) and targets (dots), in order";
  }
  const plot = axes(canvas, rangeOf([low, high], 0.1), rangeOf([low, high, ...outputs.flat()], 0.1));
  plot.line([low, high], [low, high], null, [4, 4]);
  order.forEach((n) => plot.dot(targets[n][0], outputs[n][0], css(COLOURS[0])));
  return "Each output (up) against its target (across)";
}
