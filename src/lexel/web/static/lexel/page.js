// What both pages need: requests, the line that says why one failed, and a memory of what was typed.

const line = document.getElementById("alert");

export function warn(message, link) {
  line.replaceChildren(message);
  if (link) line.append(" ", Object.assign(document.createElement("a"), link));
  line.hidden = !message;
}

// Says why a request failed, with the way on if there is one. A status of 0 is no response.
export function failure(status, body) {
  if (status === 401) {
    const href = `/login?next=${encodeURIComponent(location.pathname)}`;
    return { message: "You are signed out. Your text is kept.", link: { href, text: "Sign in again" } };
  }
  try {
    return JSON.parse(body).error ?? { message: "the server failed" };
  } catch {
    return { message: status ? "the server failed" : "the server cannot be reached" };
  }
}

export async function post(url, options) {
  const headers = { ...JSON.parse(document.body.getAttribute("hx-headers")), ...options.headers };
  const response = await fetch(url, { ...options, method: "POST", headers }).catch(() => Response.error());
  options.signal?.throwIfAborted();
  if (!response.ok) throw failure(response.status, await response.text());
  return response;
}

// Each tab has its own, which outlives a reload, Back and signing in.
export const recall = (key) => JSON.parse(sessionStorage.getItem(key));

export function remember(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    sessionStorage.removeItem(key); // it is too large, and an older one must not come back
  }
}

line.addEventListener("click", () => warn(""));
document.addEventListener("htmx:beforeRequest", () => warn(""));
for (const name of ["htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(name, ({ detail: { xhr } }) => {
    const { message, link, code } = failure(xhr.status, xhr.response);
    const text = { gone: "Go on in a new chat", stale: "Show it" }[code];
    warn(message, text ? { href: location.pathname, text } : link);
  });
}
