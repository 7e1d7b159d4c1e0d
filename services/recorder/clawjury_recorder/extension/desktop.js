// Makes a container's Chromium answer as a desktop's does, in pages and in workers.
// It may run twice in one document, with the same result.
// A Proxy around the native function keeps its name and its "[native code]".
(() => {
  const answer = (object, name, wanted) => {
    if (!object || !(name in object) || String(object[name]) === String(wanted)) return;
    const owner = Object.hasOwn(object, name) ? object : Object.getPrototypeOf(object);
    const { get } = Object.getOwnPropertyDescriptor(owner, name);
    Object.defineProperty(owner, name, { get: new Proxy(get, { apply: () => wanted }) });
  };

  if (navigator.webdriver) answer(navigator, "webdriver", false);
  answer(navigator, "languages", Object.freeze(["en-US", "en"]));
  answer(navigator, "hardwareConcurrency", 8);
  answer(navigator, "deviceMemory", 8);
  if (globalThis.isSecureContext && globalThis.Notification?.permission === "denied") {
    answer(Notification, "permission", "default");
  }

  // Software rendering names itself through WEBGL_debug_renderer_info.
  const GRAPHICS = {
    0x9245: "Google Inc. (Intel)",
    0x9246: "ANGLE (Intel, Mesa Intel(R) UHD Graphics 630 (CFL GT2), OpenGL 4.6)",
  };
  for (const kind of [globalThis.WebGLRenderingContext, globalThis.WebGL2RenderingContext]) {
    if (!kind) continue;
    kind.prototype.getParameter = new Proxy(kind.prototype.getParameter, {
      apply: (native, context, args) => {
        const actual = Reflect.apply(native, context, args);
        return (actual && GRAPHICS[args[0]]) || actual;
      },
    });
  }
})();
