const LISTED = 60; // How many films on either side of the current one have a line in the list.

const FILTERS = {
  todo: (film) => !film.reviewed,
  all: () => true,
  flagged: (film) => film.was_flagged,
  enlarged: (film) => film.enlarged === "yes",
  accepted: (film) => film.reviewed === "accepted",
  corrected: (film) => film.reviewed === "corrected",
  rejected: (film) => film.reviewed === "rejected",
};

/** The films in order, as the filters leave them. One that is decided stays until they change. */
export class Queue {
  position = 0;

  /** `onChoose` is called with the position of a film that is clicked. */
  constructor(films, onChoose) {
    Object.assign(this, { films, shown: films, onChoose });
  }

  get current() {
    return this.shown[this.position];
  }

  filter(kind, text) {
    const wanted = text.trim().toLowerCase();
    this.shown = this.films.filter((film) => FILTERS[kind](film) && film.id.toLowerCase().includes(wanted));
    this.position = 0;
  }

  /** Takes what the server now says of a film. */
  update(entry) {
    const film = this.films.find(({ key }) => key === entry.key);
    for (const field of ["status", "ctr", "enlarged", "reviewed"]) film[field] = entry[field];
  }

  draw() {
    const done = this.films.filter((film) => film.reviewed).length;
    const counts = `${done} of ${this.films.length} reviewed, ${this.shown.length} listed`;
    document.getElementById("progress").textContent = counts;
    Object.assign(document.getElementById("bar"), { max: this.films.length || 1, value: done });
    const first = Math.max(this.position - LISTED, 0);
    const films = this.shown.slice(first, this.position + LISTED);
    const lines = films.map((film, index) => this.#line(film, first + index));
    document.getElementById("queue").replaceChildren(...lines);
    lines[this.position - first]?.scrollIntoView({ block: "nearest" });
  }

  #line(film, position) {
    const [item, button, cell, name, state] = ["li", "button", "span", "bdi", "span"].map((tag) => document.createElement(tag));
    name.textContent = button.title = film.id;
    state.textContent = film.reviewed ?? film.ctr?.toFixed(2) ?? film.status;
    state.className = film.reviewed ?? film.status;
    button.ariaCurrent = String(position === this.position);
    button.addEventListener("click", () => this.onChoose(position));
    cell.append(name);
    button.append(cell, state);
    item.append(button);
    return item;
  }
}
