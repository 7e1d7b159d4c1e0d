// Reports a document's actions to the recorder. It runs in an isolated world, which the page cannot see.
(() => {
  const send = globalThis.report;
  if (!send) return;
  delete globalThis.report;
  const { stringify } = JSON;
  const MASK = "[masked]";
  const THROTTLE_MS = 500;
  // More than is kept, so that the recorder can mask a secret before it cuts the text.
  const MAX_TEXT = 2000;

  // A field stays secret after a "show password" button has changed its type.
  const passwordFields = new WeakMap();
  const isPassword = (element) =>
    passwordFields.has(element) || element.type === "password" || /password/.test(element.autocomplete);

  const reportPassword = (field) => {
    if (passwordFields.get(field) === field.value) return;
    passwordFields.set(field, field.value);
    send(stringify({ password: field.value }));
  };

  const xpath = (element) => {
    let path = "";
    for (let node = element; node instanceof Element; node = node.parentNode?.host ?? node.parentNode) {
      let position = 1;
      for (let before = node.previousElementSibling; before; before = before.previousElementSibling) {
        if (before.tagName === node.tagName) position++;
      }
      path = `/${node.localName}[${position}]${path}`;
    }
    return path;
  };

  const describe = (element) => ({
    tagName: element.tagName,
    id: element.getAttribute("id") ?? "",
    className: element.getAttribute("class") ?? "",
    textContent: element.textContent.trim().slice(0, MAX_TEXT),
    xpath: xpath(element),
  });

  const report = (type, element, details) =>
    send(stringify({ type, url: location.href, ...(element && { target: describe(element) }), ...details }));

  const valueOf = (element) =>
    isPassword(element) ? MASK : String(element.value ?? element.textContent).slice(0, MAX_TEXT);
  const keyOf = (element, { key }) => ({ key: isPassword(element) && [...(key ?? "")].length === 1 ? MASK : key });

  const DETAILS = {
    click: (element, event) => ({ x: Math.round(event.clientX), y: Math.round(event.clientY) }),
    keydown: keyOf,
    keyup: keyOf,
    input: (element) => ({ value: valueOf(element) }),
    change: (element) => ({ value: valueOf(element) }),
    scroll: () => ({ scrollX: Math.round(scrollX), scrollY: Math.round(scrollY) }),
    submit: () => ({}),
  };

  // The last event of a burst is reported too, and before whatever follows it: it holds the final value.
  const bursts = { input: {}, scroll: {} };
  const release = (burst) => {
    burst.held?.();
    burst.held = null;
  };
  const throttle = (burst, element, reportIt) => {
    if (burst.element !== element) release(burst);
    if (burst.timer && burst.element === element) {
      burst.held = reportIt;
      return;
    }
    reportIt();
    clearTimeout(burst.timer);
    burst.element = element;
    burst.timer = setTimeout(function tick() {
      burst.timer = burst.held ? setTimeout(tick, THROTTLE_MS) : 0;
      release(burst);
    }, THROTTLE_MS);
  };

  const onEvent = (event) => {
    const origin = event.composedPath()[0];
    const element = origin instanceof Element ? origin : document.documentElement;
    if (!element) return;
    const { type } = event;
    if (isPassword(element)) reportPassword(element);
    if (type === "click" || type === "submit") {
      document.querySelectorAll("input[type=password]").forEach(reportPassword);
    }
    const details = DETAILS[type](element, event);
    if (type in bursts) return throttle(bursts[type], element, () => report(type, element, details));
    if (!type.startsWith("key")) Object.values(bursts).forEach(release);
    report(type, element, details);
  };

  const listen = () => {
    for (const type in DETAILS) addEventListener(type, onEvent, { capture: true, passive: true });
  };
  listen();
  // `document.open()` removes every listener, and replaces the root element.
  new MutationObserver(listen).observe(document, { childList: true });

  if (window === top && location.href !== "about:blank") {
    const loaded = () => report("pageLoad", null, { title: document.title });
    if (document.readyState === "loading") addEventListener("DOMContentLoaded", loaded, { once: true });
    else loaded();
  }
})();
