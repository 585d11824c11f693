// Joins the queue, the film and the viewer to the page's buttons, keys and pointer.
import { ask, Film } from "./film.js";
import { Queue } from "./queue.js";
import { Viewer } from "./viewer.js";

const TOOLS = { move: "grab", level: "ns-resize", paint: "crosshair", erase: "crosshair" }; // With cursors.
const KEYS = {
  a: "accept", enter: "accept", r: "reject", arrowleft: "previous", arrowright: "next",
  m: "move", w: "level", p: "paint", e: "erase", z: "undo", y: "redo", h: "hide", f: "fit",
  o: "restore", u: "clear", l: "load",
};

const element = (id) => document.getElementById(id);
const viewer = new Viewer(element("film"));
const opening = new Map(); // By key: the promises of the current film and its neighbours.
const state = { film: null, tool: "move", structure: null, hidden: new Set(), hidesAll: false, isBusy: false };
let queue, setup;

function warn(message) {
  Object.assign(element("alert"), { textContent: message, hidden: !message });
}

/** Runs one change of film or one decision at a time, and shows its error. */
async function exclusively(work) {
  if (state.isBusy) return;
  state.isBusy = document.body.ariaBusy = true;
  try {
    await work();
  } catch (error) {
    warn(error.message);
  } finally {
    state.isBusy = document.body.ariaBusy = false;
    refresh();
  }
}

/** Starts to fetch the films round the current one, and forgets the others. */
function prefetch(offsets) {
  const keyAt = (offset) => queue.shown[queue.position + offset]?.key;
  for (const key of opening.keys()) if (![-1, 0, 1, 2].map(keyAt).includes(key)) opening.delete(key);
  for (const key of offsets.map(keyAt).filter((key) => key && !opening.has(key))) {
    opening.set(key, Film.open(key));
    opening.get(key).catch(() => opening.delete(key));
  }
}

async function showCurrent() {
  warn(queue.current ? "" : "No film is left under this filter.");
  prefetch([0]);
  state.film = null;
  try {
    state.film = (await opening.get(queue.current?.key)) ?? null;
  } finally {
    if (state.film) queue.update(state.film.facts);
    setLayers();
    viewer.show(state.film);
    queue.draw();
    prefetch([1, 2]);
  }
}

function mayLeave() {
  if (state.film?.isChanged) warn("This film has changes. Press A to save them, or L to drop them.");
  return !state.film?.isChanged;
}

function goTo(position) {
  if (!queue.shown[position] || !mayLeave()) return;
  exclusively(() => {
    queue.position = position;
    return showCurrent();
  });
}

function applyFilter() {
  if (!mayLeave()) return;
  const wanted = () => [element("filter").value, element("search").value];
  exclusively(async () => {
    for (let applied; String(applied) !== String(wanted()); await showCurrent()) queue.filter(...(applied = wanted()));
  });
}

function decide(decision, reason) {
  const { film } = state;
  if (!film) return;
  exclusively(async () => {
    queue.update(await film.decide(decision, reason));
    opening.delete(film.facts.key);
    const isLast = queue.position + 1 === queue.shown.length;
    if (decision !== "clear" && !isLast) queue.position++;
    await showCurrent();
    if (decision !== "clear" && isLast) warn("That was the last film in the list. Its decision is saved.");
  });
}

/** Shows a change to the film at once, and its new CTR when that is known. */
function changed() {
  refresh();
  if (setup.has_ctr) state.film.measure(refresh).catch((error) => warn(error.message));
}

function edit(change) {
  if (!state.film || state.isBusy) return;
  change(state.film);
  changed();
}

function setLayers() {
  const isPainting = ["paint", "erase"].includes(state.tool);
  const isShown = (name) => (isPainting && name === state.structure) || !state.hidden.has(name);
  const names = state.hidesAll ? [] : Object.keys(setup.colours).filter(isShown);
  names.sort((a, b) => setup.faint.includes(b) - setup.faint.includes(a)); // Others are drawn over those.
  viewer.layers = names.map((name) => ({ name, colour: setup.colours[name], isFilled: isPainting && name === state.structure }));
  viewer.showsWidths = !state.hidesAll;
  if (!isPainting) viewer.brush = null;
}

function refresh() {
  const { film } = state;
  const facts = film?.facts ?? queue.current ?? {};
  const isWithheld = facts.status === "flagged" && !film?.isChanged;
  const ratio = film?.ctr ? `CTR ${film.ctr.toFixed(3)}` : "No CTR";
  element("name").textContent = facts.id ?? "";
  element("ctr").textContent = film && setup.has_ctr ? ratio : "";
  element("ctr").className = isWithheld ? "flagged" : "";
  element("facts").textContent = [
    isWithheld && film?.ctr && "withheld until accepted",
    facts.view,
    facts.ctr_low && !film.isChanged && `interval ${facts.ctr_low.toFixed(2)} to ${facts.ctr_high.toFixed(2)}`,
    facts.model_ctr && facts.model_ctr.toFixed(3) !== film.ctr?.toFixed(3) && `the model's CTR is ${facts.model_ctr.toFixed(3)}`,
  ].filter(Boolean).join(" · ");
  Object.assign(element("message"), { textContent: facts.message ?? "", className: facts.reviewed ?? facts.status ?? "" });
  element("accept").firstChild.textContent = film?.isChanged ? "Save" : "Accept";
  const isEnabled = { accept: film, reject: film, restore: film, undo: film?.canUndo, redo: film?.canRedo, clear: film?.facts.reviewed };
  for (const [id, value] of Object.entries(isEnabled)) element(id).disabled = !value;
  for (const tool in TOOLS) element(tool).ariaPressed = tool === state.tool;
  for (const button of element("structures").querySelectorAll("button")) button.ariaPressed = button.value === state.structure;
  element("hide").ariaPressed = state.hidesAll;
  element("film").style.cursor = TOOLS[state.tool];
  setLayers();
  viewer.redraw();
}

function listStructures() {
  for (const [index, [name, colour]] of Object.entries(setup.colours).entries()) {
    const [item, box, button, key] = ["li", "input", "button", "kbd"].map((tag) => document.createElement(tag));
    Object.assign(box, { type: "checkbox", checked: true, ariaLabel: `Show ${name}` });
    box.addEventListener("change", () => {
      state.hidden[box.checked ? "delete" : "add"](name);
      refresh();
    });
    Object.assign(button, { value: name, textContent: name.replaceAll("_", " ") });
    button.style.borderLeftColor = colour;
    button.addEventListener("click", () => {
      state.structure = name;
      if (state.tool !== "erase") state.tool = "paint";
      refresh();
    });
    key.textContent = index + 1;
    if (index < 9) button.append(key);
    item.append(box, button);
    element("structures").append(item);
  }
  state.structure = "heart" in setup.colours ? "heart" : Object.keys(setup.colours)[0];
}

/** Returns what to do with each move of a drag that starts with `event`. */
function startDrag(event, start) {
  const { film, tool } = state;
  if (event.button === 2 || (event.button === 0 && tool === "level")) {
    return (from, to) => viewer.adjustWindow(to.x - from.x, to.y - from.y);
  }
  const handle = tool === "move" && viewer.handleAt(start);
  if (event.button !== 0 || (tool === "move" && !handle)) return (from, to) => viewer.pan(to.x - from.x, to.y - from.y);
  film.remember();
  state.hidesAll = false;
  if (handle) return (_, to) => edit(() => film.moveEnd(handle.name, handle.end, viewer.toFilm(to)));
  const mask = film.masks.get(state.structure);
  const paint = (from, to) => edit(() => {
    const radius = Math.max(element("brush").valueAsNumber / viewer.scale, 0.71);
    mask.stroke(viewer.toFilm(from), viewer.toFilm(to), radius, Number(tool === "paint"));
    mask.settle();
  });
  film.releaseWidth(state.structure);
  paint(start, start);
  return paint;
}

function listenToPointer(canvas) {
  const place = (event) => ({ x: event.offsetX, y: event.offsetY });
  let drag = null;
  canvas.addEventListener("pointerdown", (event) => {
    document.activeElement.blur();
    if (!state.film || state.isBusy) return;
    canvas.setPointerCapture(event.pointerId);
    drag = { film: state.film, last: place(event), move: startDrag(event, place(event)) };
  });
  canvas.addEventListener("pointermove", (event) => {
    if (drag?.film === state.film && drag) drag.move(drag.last, (drag.last = place(event)));
    if (!["paint", "erase"].includes(state.tool)) return;
    viewer.brush = { ...place(event), radius: element("brush").valueAsNumber };
    viewer.redraw();
  });
  canvas.addEventListener("lostpointercapture", () => (drag = null));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    viewer.zoom(Math.exp(-event.deltaY / 500), place(event));
  });
}

function onKey(event) {
  const key = event.key.toLowerCase();
  const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
  if (event.target.closest("dialog, select, input[type=search]") || (isShortcut && !"zy".includes(key))) return;
  if (key === "enter" && event.target.closest("button")) return;
  if (event.repeat && ["accept", "reject", "clear"].includes(KEYS[key])) return; // A key that is held passes no films.
  const brush = element("brush");
  if (key in KEYS) element(key === "z" && event.shiftKey ? "redo" : KEYS[key]).click();
  else if (/^[1-9]$/.test(key)) element("structures").querySelectorAll("button")[key - 1]?.click();
  else if (key === "[" || key === "]") brush.valueAsNumber += (key === "[" ? -1 : 1) * Math.ceil(brush.valueAsNumber / 5);
  else if ("+=-".includes(key)) viewer.zoom(key === "-" ? 0.8 : 1.25);
  else return;
  event.preventDefault();
}

function listen() {
  const actions = {
    accept: () => decide("accept"),
    reject: () => {
      element("rejection").returnValue = "";
      element("rejection").showModal();
      element("reason").select();
    },
    clear: () => decide("clear"),
    previous: () => goTo(queue.position - 1),
    next: () => goTo(queue.position + 1),
    undo: () => edit((film) => film.undo()),
    redo: () => edit((film) => film.redo()),
    restore: () => edit((film) => film.restoreModel()),
    hide: () => (state.hidesAll = !state.hidesAll),
    fit: () => viewer.fit(),
    load: () => exclusively(() => {
      opening.delete(queue.current?.key);
      return showCurrent();
    }),
  };
  for (const tool in TOOLS) actions[tool] = () => (state.tool = tool);
  for (const [id, action] of Object.entries(actions)) {
    element(id).addEventListener("click", () => {
      action();
      refresh();
    });
  }
  element("rejection").addEventListener("close", ({ target }) => {
    document.activeElement.blur();
    if (target.returnValue) decide("reject", element("reason").value);
  });
  element("filter").addEventListener("change", ({ target }) => {
    target.blur();
    applyFilter();
  });
  element("search").addEventListener("input", applyFilter);
  element("search").addEventListener("keydown", ({ key, target }) => key === "Enter" && setTimeout(() => target.blur()));
  addEventListener("keydown", onKey);
  addEventListener("beforeunload", (event) => state.film?.isChanged && event.preventDefault());
  listenToPointer(element("film"));
}

try {
  setup = await (await ask("queue")).json();
  queue = new Queue(setup.films, goTo);
  listStructures();
  listen();
  applyFilter();
} catch (error) {
  warn(error.message);
}
