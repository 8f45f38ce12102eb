// The page. A program can forge any message from the worker, so what arrives is shown only as
// text, as an image or in a sandboxed frame.
import { applyPatch } from "diff";
import { $, element, short } from "./dom.js";
import { begin, deleteDrafts, drafts, isAllSaved, lastShown, save } from "./drafts.js";
import { createEditor } from "./editor.js";
import { clearOutput, print, showOutput } from "./output.js";
import { paintGradients, paintLearned, paintLosses } from "./plots.js";
import { connect } from "./python.js";
import { createSliders } from "./sliders.js";
import { tableOf } from "./table.js";

const PANELS = ["report", "training", "picture", "steps", "derivation"];
const VERDICTS = {
  right: "The gradients are right.",
  wrong: "A gradient is wrong.",
  unknown: "The gradients could not be judged. The report says why.",
};
const SIGNS = { right: "✓ ", wrong: "✗ ", suspect: "? " };
const NO_LOSS = "It ran, but there is no loss to draw. Compute one number from a cg.Parameter, as in loss = …";
const LOADING = "Loading Python…";

let ran = null; // the last run: its code, what Python said of it, and all that has been shown since
let panel = null;

function say(text, isError = false) {
  Object.assign($("#status"), { textContent: text, className: isError ? "error" : "" });
}

// Python

say(LOADING);
const python = connect({
  onProgress: (value) => Object.assign($("#progress"), { hidden: false, value }),
  onReady() {
    $("#progress").hidden = true;
    if ($("#status").textContent.startsWith(LOADING)) say(python.isWaiting ? "Running…" : "Ready.");
  },
  onPrint: print,
  onBusy: showBusy,
  onCrash: (why) => abandon(why, true),
  onLoadFailure(cause) {
    $("#progress").hidden = true;
    say(`Python could not be loaded: ${cause}. Press Run to try again.`, true);
  },
});

function showBusy() {
  $("#stop").disabled = !python.isBusy && !ran?.isPlaying;
}

// Python has started again, and has forgotten the program. A report needs nothing more from it.
function abandon(why, isError) {
  pause();
  showPanels(ran?.report ? ["report"] : []);
  $("#controls").hidden = true;
  say(why, isError);
}

function explained(error) {
  const missing = /^ModuleNotFoundError: .*'(.*)'/.exec(error);
  if (missing) return `The browser has no ${missing[1]}. It has NumPy, chalkgrad and the standard library.`;
  if (/^EOFError/.test(error)) return "The playground cannot ask for input. Put a value in the place of input().";
  if (/^FileNotFoundError/.test(error)) return `${error}. The browser has no data files, so write the data in the program.`;
  return `${error}`;
}

// Running a program

function run() {
  const wasPlaying = ran?.isPlaying, lastPanel = ran?.isReplaced ? null : panel;
  pause();
  if (!wasPlaying) python.stop();
  const thisRun = (ran = { code: editor.text, losses: [], step: 0 });
  showPanels([]);
  for (const id of ["welcome", "controls", "old"]) $(`#${id}`).hidden = true;
  $("#notes").replaceChildren();
  remark([]);
  clearOutput();
  say(python.isReady ? "Running…" : `${LOADING} The program will then run.`);
  python.ask("run", [ran.code], (reply) => {
    Object.assign(thisRun, reply);
    if (reply.report) return showCheck();
    showEnding(reply);
    if (reply.error) showError(reply);
    else if (reply.passes) showNetwork(lastPanel);
    else say(NO_LOSS);
  });
}

const isOld = () => ran !== null && editor.text !== ran.code;

function remark(rows) {
  editor.remark(isOld() ? [] : rows);
}

function note(text) {
  $("#notes").append(element("li", {}, text));
}

function showError({ error, line }) {
  say(line ? `Line ${line}: ${explained(error)}` : explained(error), true);
  if (line) remark([[line, "error", explained(error)]]);
}

// What the program did that the browser cannot.
function showEnding({ hasPlotted, saved }) {
  showOutput();
  if (hasPlotted) note("The browser has no matplotlib, so your program's plot was skipped.");
  if (saved?.length) note(`The browser keeps no files, so ${saved.join(" and ")} ${saved.length > 1 ? "were" : "was"} not saved.`);
}

function showCheck() {
  const { comparison, findings, training } = ran;
  const verdict = VERDICTS[ran.verdict] + (training.length ? " Training has a problem." : "");
  ran.remarks = [
    ...comparison.map((row) => [row.line, row.status, `${SIGNS[row.status] ?? ""}${row.name}: ${row.remark}`]),
    ...findings.filter(({ kind }) => kind === "error" || !comparison.length).map(({ line, message }) => [line, "error", message]),
    ...training.map(({ line, kind }) => [line, "training", kind]),
  ];
  $("#report pre").textContent = ran.report;
  $("#patch").hidden = !ran.patch;
  remark(ran.remarks);
  showPanels(ran.hasGraph ? ["report", "picture", "steps", "derivation"] : ["report"]);
  say(`${verdict} Now running it to its end…`);
  python.ask("execute", [], (reply) => {
    showEnding(reply);
    if (reply.error) note(`Run as written, it stops${reply.line ? ` at line ${reply.line}` : ""}. ${explained(reply.error)}`);
    say(verdict);
  });
}

function showNetwork(lastPanel) {
  const { passes, batches, frozenLine } = ran;
  if (batches > 1) note(`The picture and Step use the last batch. Play takes ${batches} batches in turn.`);
  if (frozenLine) {
    note(`Line ${frozenLine} takes a value out of the graph. If a branch or a number depends on it, sliders and steps keep the one from this run.`);
  }
  ask("", "", [], (reply) => {
    const hasMuchToLearn = passes > 1 || reply.learned.targets?.length > 8;
    if (reply.isEnding) note("These are the weights of the last backward pass. The Picture tab also lists them after the last step.");
    $("#controls").hidden = false;
    showOutput(); // which has less room now
    showPanels(PANELS.slice(1), PANELS.slice(1).includes(lastPanel) ? lastPanel : hasMuchToLearn ? "training" : "picture");
    say(passes > 1 ? `It trained for ${passes.toLocaleString("en")} steps. Rewind and Play to watch that.` : "Press Play, or drag a slider.");
  });
}

// The panels

function showPanels(names, chosen = names[0]) {
  $("#tabs").hidden = !names.length;
  for (const tab of $("#tabs").children) tab.hidden = !names.includes(tab.value);
  select(chosen ?? null);
  // On a phone the results are below the program, and fill the screen together with the sliders.
  if (names.length && $("#results").offsetTop > $("#program").offsetTop) $("#results").scrollIntoView();
}

function select(name) {
  panel = name;
  for (const id of PANELS) $(`#${id}`).hidden = id !== name;
  for (const tab of $("#tabs").children) tab.ariaPressed = tab.value === name;
  editor.light(null);
  if (name === "steps" || name === "derivation") pause();
  if (name && name !== "report") ask(name);
}

// Do one of the Playback's actions, if any, and show a panel.
function ask(wanted, action = "", parameters = [], then = () => {}) {
  const asked = ran, key = { move: `${parameters.slice(0, 2)}`, set_rate: "rate" }[action];
  ran.direction ??= $("#results").clientWidth < 500 ? "down" : "across";
  python.ask("show", [wanted, ran.direction, action, parameters], (reply) => {
    if (asked !== ran) return;
    if (reply.error) {
      pause();
      return showError(reply);
    }
    if (action === "rewind") Object.assign(ran, { losses: [], passes: 0 });
    show(reply);
    then(reply);
  }, key);
}

const act = (action, parameters) => ask(panel, action, parameters);

function show(reply) {
  const { picture, table, steps, derivation } = reply;
  if (derivation) $("#derivation").textContent = derivation;
  if (steps) showSteps(steps);
  if (picture) {
    showPicture(picture);
    const next = reply.isEnding ? "after your program's last step" : `after a step of ${ran.optimizer} at rate ${short(reply.rate)}`;
    $("#values").replaceChildren(...(table ? tableOf(table, next) : []));
  }
  if (reply.sliders) showNumbers(reply);
}

function showNumbers(reply) {
  ran.numbers = reply;
  for (const loss of reply.losses) ran.losses.push(loss);
  ran.updateSliders ??= createSliders($("#sliders"), reply, act);
  if (!python.isWaiting) ran.updateSliders(reply); // or a slider would jump back while it is dragged
  const hasDiverged = !Number.isFinite(reply.loss);
  if (hasDiverged) pause();
  $("#loss").textContent = hasDiverged
    ? `The loss is ${reply.loss}. Rewind, and try a lower rate.`
    : `step ${ran.losses.length.toLocaleString("en")}, loss ${short(reply.loss)}${ran.batches > 1 ? " on the last batch" : ""}`;
  $("#loss").className = hasDiverged ? "error" : "";
  paintTraining();
}

function paintTraining() {
  if (panel !== "training" || !ran.numbers) return;
  const { learned, sliders, loss } = ran.numbers;
  const caption = (id, text) => ($(`${id} figcaption`).textContent = $(`${id} canvas`).ariaLabel = text);
  $("#learned").hidden = !Object.keys(learned).length;
  paintGradients($("#gradients div"), sliders);
  if (!$("#learned").hidden) caption("#learned", paintLearned($("#learned canvas"), learned));
  caption("#curve", paintLosses($("#curve canvas"), ran.losses.concat(loss), ran.passes, ran.batches));
}
new ResizeObserver(paintTraining).observe($("#learned canvas"));
new ResizeObserver(paintTraining).observe($("#curve canvas"));

// WebKit shrinks an SVG image whose width it must work out itself, so the width is set here. Below
// 0.6 of its size the text is too small to read, and the picture scrolls instead.
function showPicture(svg) {
  const [width, height] = svg.match(/[\d.]+(?=pt")/g).map((points) => (points * 4) / 3);
  $("#drawing").style.width = `clamp(${0.6 * width}px, min(100cqw, ${(100 * width) / height}cqh), ${width}px)`;
  $("#drawing").src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
}

// The frame tells its step and that step's line. After a slider's move, a new frame goes back there.
function showSteps(page) {
  const step = (ran.resumesAt ??= ran.step);
  $("#steps").onload = () => {
    ran.resumesAt = null;
    if (step) $("#steps").contentWindow.postMessage({ chalkgradGoTo: step }, "*");
  };
  $("#steps").srcdoc = page;
}

addEventListener("message", ({ source, data }) => {
  if (source !== $("#steps").contentWindow || panel !== "steps") return;
  ran.step = data.chalkgradStep;
  editor.light(isOld() ? null : data.line);
});

// Play. Each frame asks for the steps that are due at the chosen speed, or as many as fit in it.

const FRAME = 40, LONGEST_FRAME = 75; // milliseconds

function play() {
  if (panel !== "picture") select("training");
  const turn = (ran.isPlaying = {}); // a frame that is left from an earlier turn must not go on
  let due = 1, most = 10, quickest = {}, countedAt = performance.now();
  $("#play").textContent = "Pause";

  function frame() {
    if (ran.isPlaying !== turn) return;
    const now = performance.now();
    due = Math.min(due + ((now - countedAt) / 1000) * $("#speed").value, most);
    countedAt = now;
    const count = Math.floor(due);
    if (!count) return setTimeout(frame, FRAME);
    due -= count;
    ask(panel, "play", [count], () => {
      // Where drawing alone is slow, the steps still get twice as much time as it does.
      const took = performance.now() - now;
      quickest[panel] = Math.min(quickest[panel] ?? took, took);
      const longest = Math.max(LONGEST_FRAME, 3 * quickest[panel]);
      most = Math.max(2, Math.min(2 * count + 2, (count * longest) / took));
      setTimeout(frame, FRAME - took);
    });
  }
  frame();
}

function pause() {
  if (ran) ran.isPlaying = null;
  $("#play").textContent = "Play";
  showBusy();
}

// The program

function codeFromLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  history.replaceState(null, "", location.pathname + location.search);
  if (code !== null) say("This code came from a link. Read it, and press Run if you trust it.");
  return code;
}

function load(code) {
  begin(code);
  editor.load(code);
  if (ran) ran.isReplaced = true;
}

function download(name, href) {
  element("a", { href, download: name }).click();
}

// A draft goes by its first line that is not an import.
function listPrograms() {
  const titleOf = (code) => (code.split("\n").find((line) => /^(?!import |from )\s*\S/.test(line)) ?? code).slice(0, 40);
  const option = (title, code) => element("option", { code, selected: code === editor.text }, title);
  const own = drafts().map((code, place) => option(`${place + 1}. ${titleOf(code)}`, code));
  $("#examples").replaceChildren(
    element("option", { hidden: true }, "Examples…"),
    element("optgroup", { label: "Examples" }, ...Object.entries(EXAMPLES).map((pair) => option(...pair))),
    ...(own.length ? [element("optgroup", { label: "Your programs" }, ...own, option("Delete your programs…"))] : []),
  );
}

const editor = createEditor($("#editor"), codeFromLink() ?? lastShown() ?? drafts()[0] ?? Object.values(EXAMPLES)[0], (isTyped) => {
  if (isTyped) save(editor.text);
  listPrograms();
  $("#old").hidden = !isOld() || ($("#tabs").hidden && !$("#output").textContent);
  queueMicrotask(() => remark(ran?.remarks ?? [])); // an undo brings them back
});
begin(editor.text);
listPrograms();

$("#examples").onchange = ({ target }) => {
  const { code } = target.selectedOptions[0];
  if (code !== undefined) {
    load(code);
    run();
  } else if (confirm("Delete all your programs from this browser?")) {
    deleteDrafts();
  }
  listPrograms();
};
onstorage = listPrograms;
onhashchange = () => {
  const code = codeFromLink();
  if (code !== null) load(code);
};
onbeforeunload = (event) => void (isAllSaved() || event.preventDefault());
addEventListener("keydown", ({ key, ctrlKey, metaKey }) => key === "Enter" && (ctrlKey || metaKey) && run());

$("#run").onclick = $("#old button").onclick = run;
$("#stop").onclick = () => {
  if (ran?.isPlaying) return pause();
  python.stop();
  abandon("Stopped.");
};
$("#play").onclick = () => (ran.isPlaying ? pause() : play());
$("#step").onclick = () => {
  pause();
  act("step");
};
$("#rewind").onclick = () => act("rewind");
for (const tab of $("#tabs").children) tab.onclick = () => select(tab.value);

$("#open").onclick = () => $("#file").click();
$("#file").onchange = async ({ target }) => {
  const [file] = target.files, bytes = Array.from(new Uint8Array(await file.arrayBuffer()));
  target.value = "";
  python.ask("open", [file.name, bytes], ({ code, error }) => {
    if (error) return say(`${file.name} cannot be read as a script or a notebook. ${error}`, true);
    load(`${code}`);
    say(`Opened ${file.name}. Press Run.`);
  });
};
$("#download").onclick = () => download("program.py", `data:text/x-python;charset=utf-8,${encodeURIComponent(editor.text)}`);
$("#save").onclick = () => download("backward.svg", $("#drawing").src);
$("#patch").onclick = () => {
  const patched = !isOld() && applyPatch(ran.code, String(ran.patch));
  if (!patched) return say("The program has changed since it was checked. Press Run first.", true);
  load(patched);
  save(patched);
  listPrograms();
  run();
};
$("#share").onclick = async () => {
  const link = `${location.href}#${new URLSearchParams({ code: editor.text })}`;
  try {
    await navigator.clipboard.writeText(link);
    say("The link is copied. It holds your code.");
  } catch {
    prompt("Copy this link:", link); // Browsers offer no clipboard to a page on plain HTTP.
  }
};
