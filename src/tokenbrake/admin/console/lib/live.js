// Keeps a page up to date for as long as it is shown.

// However large the store, one open tab asks for no more than this share of a sidecar's time.
const DUTY = 0.1;

export class Live {
  #feeds = new Set();
  #endings = [];
  #troubles = new Map();
  #isOver = false;

  /** `onTrouble` gets an error while any feed fails, and nothing once all work again. */
  constructor(onTrouble) {
    this.onTrouble = onTrouble;
  }

  /** Draws what `load` brings, now and every so often. Returns a function that loads at once. */
  every(seconds, load, draw) {
    let timer;
    let round = 0;
    const run = async () => {
      clearTimeout(timer);
      const [own, started] = [++round, performance.now()];
      const isCurrent = () => own === round && !this.#isOver;
      let trouble;
      try {
        const loaded = await load();
        if (isCurrent()) draw(loaded);
      } catch (error) {
        trouble = error;
      }
      if (!isCurrent()) return;
      const pause = trouble ? 2000 : Math.max(seconds * 1000, (performance.now() - started) / DUTY);
      timer = setTimeout(() => document.hidden || run(), pause);
      if (trouble) this.#troubles.set(run, trouble);
      else this.#troubles.delete(run);
      this.onTrouble(this.#troubles.values().next().value);
    };
    this.#feeds.add(run);
    this.atEnd(() => clearTimeout(timer));
    run();
    return run;
  }

  refresh = () => this.#isOver || this.#feeds.forEach((run) => run());

  atEnd(ending) {
    this.#endings.push(ending);
  }

  end() {
    this.#isOver = true;
    this.#endings.forEach((ending) => ending());
  }
}
