// Keeps a trial's video, playhead and events on one clock, which a page beside it may share.
"use strict";

// A video reports the time that it was set to only roughly.
const SAME_SECONDS = 0.02;
const DRAWN_SECONDS = 1;
let now = 0;

const shownEvents = () => all(".event:not([hidden])");

function show(seconds, event) {
  one("#clock").value = now = seconds;
  event ??= shownEvents().findLast(({ dataset }) => dataset.seconds <= seconds + SAME_SECONDS);
  if (event === one(".current")) return;
  one(".current")?.classList.remove("current");
  if (!event) return;
  event.classList.add("current");
  // `scrollIntoView` would move the whole page as well.
  const list = one("#events");
  const top = event.offsetTop - list.scrollTop;
  if (top < 0 || top + event.firstElementChild.offsetHeight > list.clientHeight) list.scrollTop += top - list.clientHeight / 2;
}

function seek(seconds, event) {
  show(seconds, event);
  if (one("video")) one("video").currentTime = seconds;
}

function seekAndTell(seconds, event) {
  seek(seconds, event);
  if (window !== top) parent.postMessage({ seconds }, "*");
}

const select = (event) => seekAndTell(Number(event.dataset.seconds ?? now), event);

function step(by) {
  const event = stepFrom(shownEvents(), one(".current"), by);
  if (!event) return;
  select(event);
  one("summary", event).focus();
}

function togglePlaying() {
  const video = one("video");
  if (video) video.paused ? video.play() : video.pause();
}

Object.assign(keys, { j: () => step(1), k: () => step(-1), p: togglePlaying });

addEventListener("message", ({ source, data }) => {
  if (source !== parent || !one("#clock")) return;
  if (data.toggle) togglePlaying();
  else if (Number.isFinite(data.seconds)) seek(data.seconds);
});

onRender(() => {
  const [beside, lanes, video] = ["#beside", ".lanes", "video"].map((selector) => one(selector));
  if (beside) beside.onchange = () => beside.value && (location.href = beside.value);
  if (!lanes) return;
  lanes.onchange = () => {
    for (const box of all("[type=checkbox]", lanes)) {
      for (const event of all(`.event.${box.value}:not(.blocked)`)) event.hidden = !box.checked;
    }
  };
  lanes.onchange();
  one("#clock").oninput = ({ target }) => seekAndTell(target.valueAsNumber);
  one("#events").onclick = ({ target }) => target.closest("summary") && select(target.closest(".event"));
  if (!video) return;
  video.ontimeupdate = () => {
    // An event may be later than the video's end.
    if (Math.abs(video.currentTime - Math.min(now, video.duration)) > SAME_SECONDS) show(video.currentTime);
  };
  // A recording opens on a blank tab, so start where the first page has been drawn.
  const first = one(".event.action");
  if (first && !now) seek(Number(first.dataset.seconds) + DRAWN_SECONDS);
});
