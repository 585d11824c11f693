/** A mask on the film's grid, which can be painted, and read and written as run lengths. */
export class Mask {
  /** `runs` is pairs of a start, from 1, and a length. */
  constructor(runs, width, height) {
    Object.assign(this, { width, height, pixels: new Uint8Array(width * height) });
    this.load(runs);
  }

  /** Replaces the mask with `runs`. */
  load(runs) {
    if (this.runs) this.pixels.fill(0);
    this.runs = runs;
    // The box that holds the mask, with the last row and column included.
    this.box = { top: Infinity, bottom: -1, left: Infinity, right: -1 };
    const numbers = runs ? runs.split(" ").map(Number) : [];
    for (let i = 0; i < numbers.length; i += 2) {
      const row = Math.floor((numbers[i] - 1) / this.width);
      const first = numbers[i] - 1 - row * this.width;
      this.#fillRow(row, first, first + numbers[i + 1] - 1, 1);
    }
  }

  /** Paints or erases a line of round brush marks. `settle` then brings `runs` up to date. */
  stroke(from, to, radius, value) {
    const marks = Math.ceil(Math.hypot(to.x - from.x, to.y - from.y) / Math.max(radius / 4, 0.5)) || 1;
    for (let mark = 1; mark <= marks; mark++) {
      const x = from.x + ((to.x - from.x) * mark) / marks - 0.5;
      const y = from.y + ((to.y - from.y) * mark) / marks - 0.5;
      const last = Math.min(Math.floor(y + radius), this.height - 1);
      for (let row = Math.max(Math.ceil(y - radius), 0); row <= last; row++) {
        const reach = Math.sqrt(Math.max(radius ** 2 - (row - y) ** 2, 0));
        const right = Math.min(Math.floor(x + reach), this.width - 1);
        this.#fillRow(row, Math.max(Math.ceil(x - reach), 0), right, value);
      }
    }
  }

  /** Works `runs` out from the pixels. */
  settle() {
    const numbers = [];
    for (let row = this.box.top; row <= this.box.bottom; row++) {
      const line = this.pixels.subarray(row * this.width, (row + 1) * this.width);
      for (let start = line.indexOf(1); start >= 0; ) {
        const found = line.indexOf(0, start);
        const stop = found < 0 ? this.width : found;
        numbers.push(row * this.width + start + 1, stop - start);
        start = line.indexOf(1, stop);
      }
    }
    this.runs = numbers.join(" ");
  }

  #fillRow(row, first, last, value) {
    if (last < first) return;
    this.pixels.fill(value, row * this.width + first, row * this.width + last + 1);
    if (!value) return;
    const { top, bottom, left, right } = this.box;
    this.box = {
      top: Math.min(top, row),
      bottom: Math.max(bottom, row),
      left: Math.min(left, first),
      right: Math.max(right, last),
    };
  }
}
