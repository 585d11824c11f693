import { Mask } from "./mask.js";

/** Asks the server, and throws an error with its message unless all went well. */
export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("jcxr review is not answering. All earlier decisions are saved. Start it again.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** One film under review: its pixels, its masks and widths, and the changes to them. */
export class Film {
  #undone = [];
  #done = [];
  #measuring = false;
  #isMeasured = true;

  static async open(key) {
    const [facts, buffer] = await Promise.all([
      ask(`films/${key}`).then((response) => response.json()),
      ask(`films/${key}/pixels`).then((response) => response.arrayBuffer()),
    ]);
    return new Film(facts, new Uint16Array(buffer));
  }

  constructor(facts, pixels) {
    const [height, width] = facts.shape;
    const angle = (facts.tilt * Math.PI) / 180;
    Object.assign(this, { facts, pixels, width, height, spans: facts.spans, ctr: facts.measured });
    /** The direction in which widths are measured. */
    this.axis = [Math.cos(angle), Math.sin(angle)];
    this.masks = new Map(Object.entries(facts.masks).map(([name, runs]) => [name, new Mask(runs, width, height)]));
    /** The widths that were placed by hand. The others follow the masks. */
    this.moved = Object.fromEntries(facts.moved.map((name) => [name, facts.spans[name]]));
    this.opened = JSON.stringify(this.#changes());
  }

  get isChanged() {
    return JSON.stringify(this.#changes()) !== this.opened;
  }

  get canUndo() {
    return this.#done.length > 0;
  }

  get canRedo() {
    return this.#undone.length > 0;
  }

  /** Records the present state, for `undo` to return to. */
  remember() {
    this.#done.push(this.#state());
    this.#undone = [];
  }

  undo() {
    this.#travel(this.#done, this.#undone);
  }

  redo() {
    this.#travel(this.#undone, this.#done);
  }

  restoreModel() {
    this.remember();
    this.#restore({ masks: { ...this.facts.masks, ...this.facts.model_masks }, moved: {} });
  }

  /** Moves the "left" or "right" end of a width to a point on the film. */
  moveEnd(name, end, { x, y }) {
    const within = (value, length) => Math.min(Math.max(Math.floor(value), 0), length - 1);
    const span = { ...this.spans[name], [end]: [within(x, this.width), within(y, this.height)] };
    this.moved = { ...this.moved, [name]: span };
    this.spans = { ...this.spans, [name]: span };
  }

  /** Lets the width of a structure that is being painted follow its mask again. */
  releaseWidth(structure) {
    const name = structure === "heart" ? "heart" : /^(left_|right_)?lungs?(_with_heart)?$/.test(structure) && "chest";
    this.moved = Object.fromEntries(Object.entries(this.moved).filter(([each]) => each !== name));
  }

  /** Has the server measure the film. A call during another makes that one measure once more. */
  async measure(onMeasured) {
    this.#isMeasured = false;
    if (this.#measuring) return;
    this.#measuring = true;
    try {
      while (!this.#isMeasured) {
        this.#isMeasured = true;
        const found = await (await ask(`films/${this.facts.key}/measure`, this.#changes())).json();
        this.spans = { ...found.spans, ...this.moved };
        this.ctr = found.measured;
        onMeasured();
      }
    } finally {
      this.#measuring = false;
    }
  }

  /** Saves a decision, and returns the film's new entry in the queue once it is on the disk. */
  async decide(decision, reason = "") {
    return (await ask(`films/${this.facts.key}/decision`, { ...this.#changes(), decision, reason })).json();
  }

  #state() {
    return { masks: Object.fromEntries([...this.masks].map(([name, mask]) => [name, mask.runs])), moved: this.moved };
  }

  #changes() {
    const changed = Object.entries(this.#state().masks).filter(([name, runs]) => runs !== this.facts.masks[name]);
    return { version: this.facts.version, masks: Object.fromEntries(changed), moved: this.moved };
  }

  #travel(from, to) {
    if (!from.length) return;
    to.push(this.#state());
    this.#restore(from.pop());
  }

  #restore({ masks, moved }) {
    for (const [name, mask] of this.masks) if (mask.runs !== masks[name]) mask.load(masks[name]);
    this.moved = moved;
  }
}
