// One line at the top of the page that says why a request failed.

const line = document.getElementById("alert");

export function warn(message) {
  line.textContent = message;
  line.hidden = !message;
}

export function reasonIn(body) {
  try {
    return JSON.parse(body).error.message;
  } catch {
    return "the server failed";
  }
}

line.addEventListener("click", () => warn(""));
document.addEventListener("htmx:beforeRequest", () => warn(""));
document.addEventListener("htmx:sendError", () => warn("the server cannot be reached"));
document.addEventListener("htmx:responseError", ({ detail }) => warn(reasonIn(detail.xhr.response)));
