// The socket to the server. One request is under way at a time, so no backlog builds up.

const LATEST_ONLY = new Set(["seek", "inspect"]); // a newer one replaces one that still waits

export class Connection {
  #socket = new WebSocket(`ws://${location.host}/session`);
  #waiting = [];
  #underWay = null;

  /** `onAnswer` gets each answer with its request. */
  constructor(onAnswer, onClose) {
    this.#socket.onopen = () => this.#sendNext();
    this.#socket.onclose = onClose;
    this.#socket.onmessage = (event) => {
      const request = this.#underWay;
      this.#underWay = null;
      this.#sendNext();
      onAnswer(JSON.parse(event.data), request);
    };
  }

  get isClosed() {
    return this.#socket.readyState > WebSocket.OPEN;
  }

  get isIdle() {
    return !this.#underWay && !this.#waiting.length;
  }

  /** Returns whether a request of this kind is still to be answered. */
  awaits(kind) {
    return [this.#underWay, ...this.#waiting].some((request) => request?.do === kind);
  }

  /** Queues a request, or merges it into the last one that waits. */
  send(request) {
    const last = this.#waiting.at(-1);
    const isSameKind = last?.do === request.do;
    if (isSameKind && request.do === "draw" && last.stroke === request.stroke) {
      last.positions.push(...request.positions);
    } else if (isSameKind && LATEST_ONLY.has(request.do)) {
      Object.assign(last, request);
    } else {
      this.#waiting.push(request);
    }
    this.#sendNext();
  }

  #sendNext() {
    const isOpen = this.#socket.readyState === WebSocket.OPEN;
    if (!isOpen || this.#underWay || !this.#waiting.length) return;
    this.#underWay = this.#waiting.shift();
    // Only the page needs a stroke's number.
    this.#socket.send(JSON.stringify({ ...this.#underWay, stroke: undefined }));
  }
}
