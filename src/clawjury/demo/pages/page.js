// Helpers shared by the demo pages.
const $ = (selector) => document.querySelector(selector);
const query = new URLSearchParams(location.search);

// Strings among the children become text nodes, never markup.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function tableRow(...cells) {
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

// Calls `handler` with the form's trimmed fields instead of submitting it.
function onSubmit(form, handler) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handler(Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, value.trim()])));
  });
}

function postJson(url, body) {
  return fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
}

// Shows the confirmation once `request` is answered, or says that it did not get through.
function finish(request) {
  request.then(
    () => location.assign("/received"),
    () => ($("[role=alert]").textContent = "The request did not reach the site."),
  );
}
