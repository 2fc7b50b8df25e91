// Folds the events of one run into the state of each step and each machine.

/** @import { Design, RunEvent, RunMessage } from "./types.js" */

/**
 * Times are seconds from the start of the run.
 * @typedef {object} Step
 * @property {string} id
 * @property {string} title
 * @property {"pending" | "running" | "interrupted" | "unknown" | "done" | "unchanged" | "failed" | "blocked"} state
 * @property {string} detail
 * @property {number} [start]
 * @property {number} [end]
 * @property {string} [next] What to do about its failure.
 *
 * @typedef {object} Machine
 * @property {string} name
 * @property {string} step
 * @property {{stage: string, message: string, time: number}[][]} boots
 * @property {string} stall
 */

export class Run {
  /** @type {Design["steps"]} */
  planned = [];
  /** @type {Map<string, Step>} */
  steps = new Map();
  /** @type {Map<string, Machine>} */
  machines = new Map();
  /** What a person has yet to do, by step and subject. @type {Map<string, {step: string, message: string}>} */
  asks = new Map();
  /** @type {RunMessage["holder"]} */
  holder = null;
  /** Whether the page is still being told. */
  isHeard = true;
  /** When the first and the latest event happened, in milliseconds. */
  first = 0;
  last = 0;
  #isDone = false;
  /** Through a tunnel, the browser's clock is another machine's. */
  #skew = 0;

  /** @param {RunMessage} message */
  take({ fresh, events, holder, now }) {
    if (fresh) {
      for (const each of [this.steps, this.machines, this.asks]) each.clear();
      this.first = this.last = 0;
      this.#isDone = false;
    }
    this.holder = holder;
    this.isHeard = true;
    this.#skew = Date.parse(now) - Date.now();
    for (const event of events) this.#add(event);
  }

  get state() {
    if (!this.first) return "none";
    if (this.#isDone) return this.count("failed", "blocked") ? "stopped" : "done";
    const isHeld = this.holder && Date.parse(this.holder.since) <= this.last;
    if (!isHeld) return "interrupted";
    return this.isHeard ? "running" : "unknown";
  }

  /** Also before its first event. */
  get isUnderWay() {
    return this.state === "running" || this.holder?.command === "seedbed up";
  }

  get seconds() {
    const end = this.state === "running" ? Math.max(Date.now() + this.#skew, this.last) : this.last;
    return (end - this.first) / 1000;
  }

  /**
   * The steps as they started, and then those that `up` has before it.
   * @returns {Step[]}
   */
  get rows() {
    const { state } = this;
    const isUp = state === "none" || (state === "running" && this.holder?.command === "seedbed up");
    const pending = isUp ? this.planned.filter(({ id }) => !this.steps.has(id)) : [];
    return [
      ...[...this.steps.values()].map((step) =>
        step.state === "running" && state !== "running"
          ? /** @type {Step} */ ({
              ...step,
              state: state === "unknown" ? state : "interrupted",
              end: this.seconds,
            })
          : step,
      ),
      ...pending.map((step) => /** @type {Step} */ ({ ...step, state: "pending", detail: "" })),
    ];
  }

  /** @param {Step["state"][]} states */
  count(...states) {
    return [...this.steps.values()].filter((step) => states.includes(step.state)).length;
  }

  /** @param {RunEvent} event */
  #add(event) {
    this.last = Date.parse(event.time) || this.last;
    this.first ||= this.last;
    const time = (this.last - this.first) / 1000;
    const update = (/** @type {string} */ id, /** @type {Partial<Step>} */ change) => {
      const title = this.planned.find((step) => step.id === id)?.title ?? "";
      this.steps.set(id, {
        id,
        title,
        state: "running",
        detail: "",
        ...this.steps.get(id),
        ...change,
      });
      if (change.end === undefined) return;
      for (const [key, ask] of this.asks) if (ask.step === id) this.asks.delete(key);
    };
    // A later release may add kinds, which are passed over.
    switch (event.event) {
      case "started":
        return update(event.step, { title: event.title, start: time });
      case "acting":
        return update(event.step, { detail: event.because });
      case "waiting":
        return update(event.step, {
          detail: `Waiting for ${event.awaits}${event.seen ? `; saw: ${event.seen}` : ""}`,
        });
      case "finished":
        return update(event.step, {
          state: event.changed ? "done" : "unchanged",
          detail: "",
          end: time,
        });
      case "failed":
        return update(event.step, {
          state: "failed",
          detail: event.cause,
          next: event.next,
          end: time,
        });
      case "blocked":
        return update(event.step, { state: "blocked", detail: `It needs \`${event.by}\`` });
      case "ask":
        this.asks.set(`${event.step} ${event.subject}`, event);
        return;
      case "stalled":
        this.#machine(event).stall = event.message;
        return;
      case "reached":
        return this.#reach(event, time);
      case "done":
        this.#isDone = true;
    }
  }

  /**
   * @param {RunEvent & {event: "reached"}} event
   * @param {number} time
   */
  #reach(event, time) {
    const { step, subject, stage, message } = event;
    const machine = this.#machine(event);
    machine.stall = "";
    this.asks.delete(`${step} ${subject}`);
    // A machine boots the probe, then its installer, and passes no stage twice in one boot.
    const boot = machine.boots.at(-1);
    if (boot?.every((passed) => passed.stage !== stage)) boot.push({ stage, message, time });
    else machine.boots.push([{ stage, message, time }]);
  }

  /** @param {{step: string, subject: string}} event */
  #machine({ step, subject }) {
    const machine = this.machines.get(subject) ?? { name: subject, step, boots: [], stall: "" };
    this.machines.set(subject, Object.assign(machine, { step }));
    return machine;
  }
}
