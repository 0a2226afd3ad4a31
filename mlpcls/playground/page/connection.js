// The socket to the server. One request is under way at a time, so a slow page or a slow server builds no backlog.

const LATEST_ONLY = new Set(["seek", "inspect"]);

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

  awaits(kind) {
    return [this.#underWay, ...this.#waiting].some((request) => request?.do === kind);
  }

  send(request) {
    const last = this.#waiting.at(-1);
    const isLikeLast = last?.do === request.do;
    if (isLikeLast && request.do === "draw" && last.stroke === request.stroke) last.positions.push(...request.positions);
    else if (isLikeLast && LATEST_ONLY.has(request.do)) Object.assign(last, request);
    else this.#waiting.push(request);
    this.#sendNext();
  }

  #sendNext() {
    if (this.#underWay || !this.#waiting.length || this.#socket.readyState !== WebSocket.OPEN) return;
    this.#underWay = this.#waiting.shift();
    this.#socket.send(JSON.stringify({ ...this.#underWay, stroke: undefined })); // only the page needs a stroke's number
  }
}
