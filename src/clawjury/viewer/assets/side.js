// Shows the two trials named in the URL, each in a frame, and passes the time between them.
"use strict";

const sides = all("iframe");

function load() {
  const names = location.hash.slice(1).split(",");
  const isPair = names.length === 2 && names.every((name) => /^trial-[\w-]+\.html$/.test(name));
  one("#no-pair").hidden = isPair;
  sides.forEach((side, place) => {
    side.hidden = !isPair;
    if (isPair) side.contentWindow.location.replace(new URL(names[place], location.href));
  });
}

// Pages from file:// have no origin to name, and the messages hold only a time.
const tell = (side, message) => side.contentWindow.postMessage(message, "*");

addEventListener("message", ({ source, data }) => {
  const others = sides.filter((side) => side.contentWindow !== source);
  if (others.length === 1 && one("#linked").checked) tell(others[0], { seconds: data.seconds });
});
one("#play-both").onclick = () => sides.forEach((side) => tell(side, { toggle: true }));
addEventListener("hashchange", load);
load();
