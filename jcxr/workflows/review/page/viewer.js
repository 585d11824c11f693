const WIDTH_COLOUR = "#f0e442";
const HANDLE_RADIUS = 6;
const LINE = 2; // The width of an outline, in pixels of the screen.
const FILL_OPACITY = 0.16;

/**
 * Draws a film with its outlines and widths, at any zoom, window and level.
 *
 * It samples the film once for each pixel of the screen, so a large film draws as fast as a small one.
 */
export class Viewer {
  /** The structures to outline, each as {name, colour, isFilled}. */
  layers = [];
  showsWidths = true;
  /** The circle of the brush on the screen, as {x, y, radius}, or null. */
  brush = null;
  #film = null;
  #greys = null;
  #frame = 0;

  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    new ResizeObserver(() => this.fit()).observe(canvas);
  }

  show(film) {
    this.#film = film;
    this.fit();
  }

  /** Shows the whole film, with its whole range of greys. */
  fit() {
    const { canvas } = this;
    [canvas.width, canvas.height] = [canvas.clientWidth || 1, canvas.clientHeight || 1];
    if (!this.#film) return;
    const { width, height } = this.#film;
    this.scale = Math.min(canvas.width / width, canvas.height / height);
    this.left = (canvas.width - width * this.scale) / 2;
    this.top = (canvas.height - height * this.scale) / 2;
    [this.level, this.window] = [0.5, 1];
    this.#greys = null;
    this.#draw();
  }

  pan(right, down) {
    this.left += right;
    this.top += down;
    this.#resample();
  }

  /** Zooms about a point on the screen, which by default is the middle. */
  zoom(factor, { x, y } = { x: this.canvas.width / 2, y: this.canvas.height / 2 }) {
    const scale = Math.min(Math.max(this.scale * factor, 0.02), 40);
    this.left = x - ((x - this.left) * scale) / this.scale;
    this.top = y - ((y - this.top) * scale) / this.scale;
    this.scale = scale;
    this.#resample();
  }

  /** Widens the window as the pointer goes right, and raises the level as it goes down. */
  adjustWindow(right, down) {
    this.window = Math.min(Math.max(this.window * Math.exp(right / 300), 0.01), 2);
    this.level = Math.min(Math.max(this.level + down / 600, 0), 1);
    this.#resample();
  }

  toFilm({ x, y }) {
    return { x: (x - this.left) / this.scale, y: (y - this.top) / this.scale };
  }

  toScreen([x, y]) {
    return { x: this.left + (x + 0.5) * this.scale, y: this.top + (y + 0.5) * this.scale };
  }

  /** Returns the end of a width that lies at a point on the screen, as {name, end}, if any does. */
  handleAt(point) {
    const distance = ({ x, y }) => Math.hypot(x - point.x, y - point.y);
    const near = this.#handles().filter((handle) => distance(handle) < 2.5 * HANDLE_RADIUS);
    return near.sort((a, b) => distance(a) - distance(b))[0];
  }

  /** Draws before the screen is next refreshed. */
  redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #resample() {
    this.#greys = null;
    this.redraw();
  }

  #handles() {
    if (!this.#film || !this.showsWidths) return [];
    return Object.entries(this.#film.spans).flatMap(([name, span]) =>
      ["left", "right"].map((end) => ({ name, end, ...this.toScreen(span[end]) })),
    );
  }

  #draw() {
    this.#frame = 0;
    const { context, canvas } = this;
    if (!this.#film) return context.clearRect(0, 0, canvas.width, canvas.height);
    this.#greys ??= this.#sampleFilm();
    const image = new ImageData(this.#greys.slice(), canvas.width);
    for (const layer of this.layers) this.#drawOutline(image.data, layer);
    context.putImageData(image, 0, 0);
    if (this.showsWidths) for (const span of Object.values(this.#film.spans)) this.#drawWidth(span);
    if (this.brush) this.#drawCircle(this.brush, this.brush.radius, "#fff");
  }

  /** Returns the film's pixel under each pixel of a line of the screen, or -1 beyond the film. */
  #places(count, start, length, within = 0.5) {
    return Int32Array.from({ length: count }, (_, index) => {
      const place = Math.floor((index + within - start) / this.scale);
      return place >= 0 && place < length ? place : -1;
    });
  }

  /** Returns the screen's RGBA bytes, each pixel the mean of four samples of the film. */
  #sampleFilm() {
    const { pixels, width, height } = this.#film;
    const [across, down] = [this.canvas.width, this.canvas.height];
    const [x0, x1] = [0.25, 0.75].map((within) => this.#places(across, this.left, width, within));
    const [y0, y1] = [0.25, 0.75].map((within) => this.#places(down, this.top, height, within));
    const gain = 255 / this.window / (4 * 65535);
    const offset = 255 * (0.5 - this.level / this.window);
    const screen = new Uint32Array(across * down).fill(0xff000000);
    for (let y = 0; y < down; y++) {
      if (y0[y] < 0 || y1[y] < 0) continue;
      const [upper, lower] = [y0[y] * width, y1[y] * width];
      for (let x = 0; x < across; x++) {
        const a = x0[x];
        const b = x1[x];
        if (a < 0 || b < 0) continue;
        const sum = pixels[upper + a] + pixels[upper + b] + pixels[lower + a] + pixels[lower + b];
        const grey = Math.min(Math.max(gain * sum + offset, 0), 255) | 0;
        screen[y * across + x] = 0xff000000 | (grey * 0x010101);
      }
    }
    return new Uint8ClampedArray(screen.buffer);
  }

  #drawOutline(data, { name, colour, isFilled }) {
    const { pixels, width, height, box } = this.#film.masks.get(name);
    const [across, down] = [this.canvas.width, this.canvas.height];
    // These reach past the screen at both ends, by the width of an outline.
    const columns = this.#places(across + 2 * LINE, this.left + LINE, width);
    const rows = this.#places(down + 2 * LINE, this.top + LINE, height);
    const at = (x, y) => {
      const column = columns[x + LINE];
      const row = rows[y + LINE];
      return column >= 0 && row >= 0 && pixels[row * width + column];
    };
    const [red, green, blue] = [1, 3, 5].map((index) => parseInt(colour.slice(index, index + 2), 16));
    const first = this.toScreen([box.left - 1, box.top - 1]);
    const last = this.toScreen([box.right + 1, box.bottom + 1]);
    for (let y = Math.max(Math.floor(first.y), 0); y < Math.min(last.y + 1, down); y++) {
      for (let x = Math.max(Math.floor(first.x), 0); x < Math.min(last.x + 1, across); x++) {
        if (!at(x, y)) continue;
        const isInner = at(x - LINE, y) && at(x + LINE, y) && at(x, y - LINE) && at(x, y + LINE);
        if (isInner && !isFilled) continue;
        const opacity = isInner ? FILL_OPACITY : 1;
        const index = 4 * (y * across + x);
        data[index] += opacity * (red - data[index]);
        data[index + 1] += opacity * (green - data[index + 1]);
        data[index + 2] += opacity * (blue - data[index + 2]);
      }
    }
  }

  /** Draws a width along the film's axis, with a tick from each end to the pixel that sets it. */
  #drawWidth(span) {
    const { context } = this;
    const [cos, sin] = this.#film.axis;
    const [left, right] = [span.left, span.right].map((end) => this.toScreen(end));
    const half = ((right.x - left.x) * cos + (right.y - left.y) * sin) / 2;
    const middle = { x: (left.x + right.x) / 2, y: (left.y + right.y) / 2 };
    context.beginPath();
    context.moveTo(left.x, left.y);
    for (const reach of [-half, half]) context.lineTo(middle.x + reach * cos, middle.y + reach * sin);
    context.lineTo(right.x, right.y);
    context.strokeStyle = WIDTH_COLOUR;
    context.lineWidth = 1.5;
    context.stroke();
    for (const end of [left, right]) this.#drawCircle(end, HANDLE_RADIUS, WIDTH_COLOUR);
  }

  #drawCircle({ x, y }, radius, colour) {
    const { context } = this;
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    context.strokeStyle = colour;
    context.stroke();
  }
}
