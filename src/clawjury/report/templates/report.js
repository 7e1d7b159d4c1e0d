// Ties a trial's steps to its video, both ways.
const video = document.querySelector("video");
const steps = [...document.querySelectorAll("[data-seconds]")];
for (const step of steps) step.addEventListener("click", () => (video.currentTime = step.dataset.seconds));
video?.addEventListener("timeupdate", () => {
  const current = steps.findLast((step) => step.dataset.seconds <= video.currentTime + 0.001);
  for (const step of steps) step.classList.toggle("current", step === current);
});
