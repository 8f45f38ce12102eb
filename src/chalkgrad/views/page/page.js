// The picture is finished. This script only chooses which of its parts are on show, by their ids.
"use strict";

const byId = (id) => document.getElementById(id);
const { steps, revealedAt, paths } = JSON.parse(byId("script").textContent);
const frame = byId("picture");
const [LEGIBLE, COMFORTABLE] = [0.95, 1.15]; // zooms. At 1, text has 12 pixels
const HELP = "Press Next or the arrow keys. For a box's chain rule, click it, or Tab to it.";

let svg, zoom;
let step = 0;
let chosen = null; // the box whose chain rule is on show
let ownZoom = null; // set by the reader
const answered = new Set();

const isAsking = () => byId("quiz").checked && step > 0 && !answered.has(step);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function load() {
  const template = byId(innerWidth < 600 ? "narrow" : "wide");
  if (svg?.dataset.from === template.id) return;
  frame.replaceChildren(template.content.cloneNode(true));
  svg = frame.querySelector("svg");
  svg.dataset.from = template.id;
  for (const [box, { title }] of Object.entries(paths)) {
    const settings = { role: "button", tabindex: 0, "aria-label": title };
    for (const pair of Object.entries(settings)) byId(box).setAttribute(...pair);
  }
}

// The step for an arrow lists that arrow, the box that it points to, and the box that it leaves.
function partsOnPathsTo(box) {
  const found = new Set([box]);
  for (const part of found) {
    for (const { parts } of steps) if (parts[1] === part) parts.forEach((x) => found.add(x));
  }
  return found;
}

// Python marks a subscript with two private characters.
const withSubscripts = (text) =>
  text.split(/\ue000(.*?)\ue001/).map((piece, place) => (place % 2 ? element("sub", "", piece) : piece));

// A line of text, in which each array is a grid, so that none of its rows can be broken.
function withMatrices(line) {
  return line.split(/(?<=[ (·])(\[[-\d.e, [\]naif]+\])/).flatMap((piece, place) => {
    if (place % 2 === 0) return withSubscripts(piece);
    const rows = piece.split("], [").map((row) => row.replace(/[[\]]/g, "").split(", "));
    const matrix = element("span", "matrix", ...rows.flat().map((x) => element("span", "", x)));
    matrix.style.gridTemplateColumns = `repeat(${rows[0].length}, auto)`;
    return matrix;
  });
}

// While the quiz waits for an answer, the step's rule is on show, and its numbers are not.
function isRevealed(id) {
  const isHeldBack = isAsking() && !/rule|line/.test(id);
  return (revealedAt[id] ?? 0) <= step - isHeldBack;
}

function show() {
  const lit = chosen && partsOnPathsTo(chosen);
  const current = step > 0 && !chosen ? steps[step].parts.slice(0, 2) : [];
  for (const part of svg.querySelectorAll("g[id]")) {
    const isWhole = part.matches(".node, .edge");
    part.classList.toggle("off", !isRevealed(part.id));
    part.classList.toggle("current", current.includes(part.id));
    part.classList.toggle("aside", Boolean(lit && isWhole && !lit.has(part.id.split("-")[0])));
  }
  // In a quiz, a chain rule has its numbers just when the picture has them.
  const { title, equations, quiz, remarks = [], code } = chosen ? paths[chosen] : steps[step];
  const isHidden = chosen ? byId("quiz").checked && !isRevealed(`${chosen}-gradient`) : isAsking();
  const lines = equations.map(([symbols, numbers]) => symbols + (isHidden ? " = ?" : numbers));
  const givens = isHidden && quiz ? quiz.givens : [];
  byId("heading").textContent = title;
  byId("code").textContent = code ?? "";
  byId("caption").replaceChildren(
    ...(lines.length ? lines : [HELP]).map((line) => element("p", "", ...withMatrices(line))),
    ...(isHidden ? [] : remarks).map((remark) => element("p", "remark", remark)),
    ...givens.map((given) => element("span", "given", ...withMatrices(given))),
  );
  byId("asking").hidden = Boolean(chosen) || !isAsking();
  byId("typing").hidden = !quiz;
  byId("asked").textContent = quiz && `${quiz.label}, to ${quiz.digits} significant digits:`;
  byId("verdict").textContent = "";
  byId("slider").value = step;
  byId("back").disabled = step === 0;
  byId("next").disabled = step === steps.length - 1 && !isAsking();
  keepInView();
}

// The rectangle around some parts, in the picture's own units.
function around(parts) {
  const whole = svg.getBoundingClientRect();
  const unit = svg.viewBox.baseVal.width / whole.width;
  const rects = parts.map((x) => x.getBoundingClientRect());
  const [left, top] = ["left", "top"].map((side) => Math.min(...rects.map((r) => r[side])));
  const [right, bottom] = ["right", "bottom"].map((side) => Math.max(...rects.map((r) => r[side])));
  const [x, y] = [(left - whole.left) * unit - 4, (top - whole.top) * unit - 4];
  return { x, y, width: (right - left) * unit + 8, height: (bottom - top) * unit + 8 };
}

const fitting = (r, height = frame.clientHeight) =>
  Math.min(frame.clientWidth / r.width, height / r.height);

// Show the label, and as room allows, the box that it points to and the box that it leaves.
function keepInView() {
  const whole = svg.viewBox.baseVal;
  const parts = (chosen ? [chosen] : steps[step].parts).map(byId).filter(Boolean);
  const views = [3, 2, 1].map((count) => around(parts.slice(0, count)));
  const view = views.find((x) => fitting(x) >= LEGIBLE) ?? views[2];
  const bars = 9.5 * parseFloat(getComputedStyle(frame).fontSize); // above and below, as a rule
  const overview = Math.min(fitting(whole, innerHeight - bars), 2.2);
  const usual = overview >= LEGIBLE ? overview : COMFORTABLE;
  zoom = ownZoom ?? Math.max(Math.min(usual, fitting(view)), LEGIBLE);
  byId("auto").disabled = ownZoom === null;
  svg.style.width = `${Math.floor(whole.width * zoom)}px`;
  svg.style.height = `${Math.floor(whole.height * zoom)}px`;
  const scrolled = (now, room, start, length) =>
    start * zoom >= now && (start + length) * zoom <= now + room
      ? now
      : (start + length / 2) * zoom - room / 2;
  frame.scrollTo(
    scrolled(frame.scrollLeft, frame.clientWidth, view.x, view.width),
    scrolled(frame.scrollTop, frame.clientHeight, view.y, view.height),
  );
}

function goTo(number, takesFocus = true) {
  step = Math.max(0, Math.min(steps.length - 1, number));
  [chosen, byId("answer").value] = [null, ""];
  show();
  parent.postMessage({ chalkgradStep: step, line: steps[step].line }, "*");
  if (takesFocus && document.activeElement !== byId("slider")) byId("answer").focus();
}

function reveal() {
  answered.add(step);
  chosen = null;
  show();
  byId("next").focus();
}

// Numbers as people type them: " 0,25", "−1.5", "1/4". An answer is right if it has the digits that
// were asked for, give or take the rounding of the picture's numbers. An update is judged by its
// change, which is often far smaller than the weight.
function judged(text, { number, change, digits }) {
  const numbers = text.replace(/\s/g, "").replace(/[−–]/g, "-").replaceAll(",", ".").split("/");
  const isNumber = (x) => /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i.test(x);
  if (numbers.length > 2 || !numbers.every(isNumber)) return ["", "Type a number, such as -0.25 or 1/4."];
  const typed = numbers[0] / (numbers[1] ?? 1), error = Math.abs(typed - number);
  const lastDigit = 10 ** (Math.floor(Math.log10(Math.abs(number))) + 1 - digits);
  const count = numbers[0].replace(/e.*|\D/gi, "").replace(/^0+/, "").length;
  const isRounded = count > 0 && Number(number.toPrecision(Math.min(count, 99))) === typed;
  const showsChange = isRounded && count >= 3 && error < Math.abs(change) / 4;
  if (showsChange || error <= lastDigit / 2 + Math.abs(change) / 500 + 1e-12) return ["right", "✓ Right"];
  if (isRounded) return ["", `That is rounded too far. Give ${digits} digits.`];
  return ["wrong", error < Math.abs(change) / 50 ? "✗ Close, but not to those digits." : "✗ Not yet."];
}

function check() {
  const [className, textContent] = judged(byId("answer").value, steps[step].quiz);
  if (className === "right") reveal();
  else byId("answer").select();
  Object.assign(byId("verdict"), { className, textContent });
  keepInView();
}

function choose(target) {
  const box = target?.closest("[role=button]")?.id;
  chosen = box && box !== chosen ? box : null;
  show();
}

function zoomTo(factor) {
  ownZoom = factor && Math.max(0.02, Math.min(8, factor));
  keepInView();
}

const actions = {
  next: () => (isAsking() ? reveal() : goTo(step + 1)),
  back: () => goTo(step - 1),
  larger: () => zoomTo(zoom * 1.25),
  smaller: () => zoomTo(zoom / 1.25),
  fit: () => zoomTo(fitting(svg.viewBox.baseVal)),
  auto: () => zoomTo(null),
  reveal,
  check,
};
const keys = {
  ArrowRight: actions.next, PageDown: actions.next, ArrowLeft: actions.back, PageUp: actions.back,
  Home: () => goTo(0), End: () => goTo(steps.length), Escape: () => choose(null),
  "+": actions.larger, "-": actions.smaller,
};

for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
byId("slider").max = steps.length - 1;
byId("slider").oninput = (event) => goTo(Number(event.target.value));
byId("quiz").onchange = () => {
  answered.clear();
  goTo(step);
};
frame.onclick = (event) => choose(event.target);
document.onkeydown = (event) => {
  const { key, altKey, ctrlKey, metaKey } = event, field = byId("answer");
  if (altKey || ctrlKey || metaKey) return;
  if (/^[-+\d.]$/.test(key)) field.focus(); // which does nothing while the field is hidden
  const target = document.activeElement, open = target.matches("g") && (() => choose(target));
  const isTyping = target === field && (field.value || key.length === 1 || key === "Enter");
  const action = (isTyping ? { Enter: check } : { ...keys, Enter: open, " ": open })[key];
  if (action) {
    event.preventDefault();
    action();
  }
};
onmessage = ({ source, data }) => {
  if (source === parent && Number.isInteger(data?.chalkgradGoTo)) goTo(data.chalkgradGoTo, false);
};
onpageshow = onresize = () => {
  load();
  show();
};
onresize();
