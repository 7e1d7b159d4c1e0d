// Picks two jobs to compare.
"use strict";

onRender(() => {
  const [button, a, b] = ["#compare", "#job-A", "#job-B"].map((id) => one(id));
  if (!button) return;
  a.onchange = b.onchange = () => (button.disabled = a.value === b.value);
  a.onchange();
  button.onclick = () => (location.href = `compare-${a.value}-${b.value}.html`);
});
