// The socket to the server. One request is under way at a time, so no backlog builds up.

const LATEST_ONLY = new Set(["seek", "inspect"]); // a newer one replaces one that still waits
const RETRY_DELAY = 1000; // milliseconds
const TAB_ID = crypto.randomUUID(); // by which the server finds this tab's run after a break

/**
 * The socket closes when the user goes to another page, when a laptop sleeps, and when the server
 * ends. It then connects again, and whatever was asked for meanwhile is dropped.
 */
export class Connection {
  #handlers;
  #socket;
  #waiting = []; // requests, and actions that wait for the answers before them
  #underWay = null;

  /**
   * `onOpen` is called for each new socket, and `onAnswer` gets each answer with its request.
   * `onClose` gets whether the socket that closed has ever answered.
   */
  constructor(handlers) {
    this.#handlers = handlers;
    this.#connect();
  }

  get isOpen() {
    return this.#socket.readyState === WebSocket.OPEN;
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
    if (!this.isOpen) return;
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

  /**
   * Calls `action` once all earlier requests are answered. A click whose meaning depends on the
   * page's state goes this way, so that two quick clicks do what two slow ones do.
   */
  inTurn(action) {
    if (!this.isOpen) return;
    this.#waiting.push({ action });
    this.#sendNext();
  }

  #connect() {
    let hasAnswered = false;
    this.#socket = new WebSocket(`ws://${location.host}/session?tab=${TAB_ID}`);
    this.#socket.onopen = this.#handlers.onOpen;
    this.#socket.onmessage = (event) => {
      hasAnswered = true;
      const request = this.#underWay;
      this.#underWay = null;
      this.#handlers.onAnswer(JSON.parse(event.data), request);
      this.#sendNext();
    };
    this.#socket.onclose = () => {
      this.#waiting = [];
      this.#underWay = null;
      this.#handlers.onClose(hasAnswered);
      setTimeout(() => this.#connect(), hasAnswered ? 0 : RETRY_DELAY);
    };
  }

  #sendNext() {
    while (!this.#underWay && this.#waiting.length) {
      const next = this.#waiting.shift();
      if (next.action) {
        // The action's own requests go before those that were queued after it.
        const later = this.#waiting.splice(0);
        next.action();
        this.#waiting.push(...later);
      } else {
        this.#underWay = next;
        // Only the page needs a stroke's number.
        this.#socket.send(JSON.stringify({ ...next, stroke: undefined }));
      }
    }
  }
}
