const $ = (id) => document.getElementById(id);
const make = (tag, properties, ...children) => {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
};
const socket = new WebSocket(new URL("socket", location.href.replace("http", "ws")));
const send = (action, details) => socket.send(JSON.stringify({ do: action, ...details }));
const screen = $("screen");
let remoteWidth = 1;

const SHOW = {
  state: (state) => (document.body.dataset.state = state),
  task: (text) => ($("task").textContent = text),
  instruction: (text) => ($("instruction").textContent = text),
  seconds: (seconds) => ($("seconds").textContent = `You have ${Math.round(seconds / 6) / 10} minutes.`),
  width: (width) => (remoteWidth = width),
  frame: (jpeg) => (jpeg ? (screen.src = `data:image/jpeg;base64,${jpeg}`) : screen.removeAttribute("src")),
  files: (files) => {
    const entries = Object.entries(files);
    $("files").replaceChildren(...entries.map(([name, text]) => make("details", {}, make("summary", {}, name), make("pre", {}, text))));
    $("choices").replaceChildren(...entries.map(([name]) => make("button", { value: name }, name)));
  },
  tabs: (tabs) => {
    const button = ({ url, current }, number) => make("button", { ariaCurrent: current, onclick: () => send("tab", { number }) }, url);
    $("tabs").replaceChildren(...tabs.map(button));
    const url = tabs.find((tab) => tab.current)?.url.replace("about:blank", "");
    if (document.activeElement !== $("address")) $("address").value = url ?? "";
  },
  dialog: (dialog) => {
    if (!dialog) return $("dialog").close();
    $("message").textContent = dialog.message;
    Object.assign($("reply"), { hidden: !dialog.asks, value: "" });
    $("dialog").returnValue = "";
    $("dialog").showModal();
  },
  choosing: (choosing) => {
    $("chooser").returnValue = "";
    choosing ? $("chooser").showModal() : $("chooser").close();
  },
};
socket.onmessage = ({ data }) => Object.entries(JSON.parse(data)).forEach(([name, value]) => SHOW[name](value));
socket.onclose = () => SHOW.state("over");

for (const action of ["start", "finish", "back", "open"]) $(action).onclick = () => send(action);
$("dialog").onclose = () => send("answer", { accept: !!$("dialog").returnValue, text: $("reply").value });
$("chooser").onclose = () => send("choose", { name: $("chooser").returnValue });
$("bar").onsubmit = (event) => {
  event.preventDefault();
  send("go", { url: $("address").value });
  screen.focus();
};

const point = ({ offsetX, offsetY }) => {
  const scale = remoteWidth / screen.clientWidth;
  return { x: offsetX * scale, y: offsetY * scale };
};
for (const action of ["mousedown", "mouseup"]) {
  screen.addEventListener(action, (event) =>
    send(action, { ...point(event), button: ["left", "middle", "right"][event.button], count: event.detail || 1 }),
  );
}
let lastMove = 0;
screen.onmousemove = (event) => {
  if (event.timeStamp - lastMove < 50) return;
  lastMove = event.timeStamp;
  send("move", point(event));
};
screen.oncontextmenu = (event) => event.preventDefault();
screen.onwheel = (event) => {
  event.preventDefault();
  send("wheel", { ...point(event), dx: event.deltaX, dy: event.deltaY });
};
screen.onkeydown = (event) => {
  const isShortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  // Pasting is left to this browser, which has the clipboard.
  if (["Shift", "Control", "Alt", "Meta", "Dead"].includes(event.key) || (isShortcut && event.key === "v")) return;
  event.preventDefault();
  if ([...event.key].length === 1 && !isShortcut) return send("type", { text: event.key });
  send("press", { key: [isShortcut && "Control", event.shiftKey && "Shift", event.key].filter(Boolean).join("+") });
};
addEventListener("paste", (event) => {
  if (document.activeElement === screen) send("type", { text: event.clipboardData.getData("text") });
});
