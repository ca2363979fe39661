// Signing in, the frame, and keeping the open page fresh.
//
// A page is `{ title, open(query) }`. `open` gives `{ element, refresh }`, and `refresh` is called
// every two seconds while the tab is visible.

import { get } from "./api.js";
import { h, show } from "./dom.js";
import { icon } from "./icons.js";
import audit from "./pages/audit.js";
import health from "./pages/health.js";
import lookup from "./pages/lookup.js";
import outages from "./pages/outages.js";
import overview from "./pages/overview.js";
import policy from "./pages/policy.js";
import rules from "./pages/rules.js";
import talkers from "./pages/talkers.js";
import { session } from "./session.js";
import { field, filled, notice, status } from "./widgets.js";

const PAGES = { overview, talkers, lookup, rules, policy, health, outages, audit };
const REFRESH_MS = 2000;

const app = document.getElementById("app");
const root = document.documentElement;
/** The page that is open, with the elements that tell how fresh it is. */
let view = null;

const brand = () =>
  h("div.brand", h("img", { src: new URL("icon.svg", import.meta.url), alt: "", width: 26, height: 26 }), "Rate limits");

function askForToken(problem) {
  view = null;
  function onsubmit(event) {
    event.preventDefault();
    session.token = filled(event.target).token?.trim();
    signIn();
  }
  app.replaceChildren(
    h(
      "form.card.sign-in",
      { onsubmit },
      brand(),
      field({ name: "token", label: "Admin token", type: "password", required: true, note: "It stays in this tab." }),
      problem && notice("bad", problem),
      h("button.primary", "Sign in"),
    ),
  );
  app.querySelector("input").focus();
}

function signOut(problem) {
  session.token = null;
  askForToken(problem);
}

async function signIn() {
  if (!session.token) return askForToken();
  try {
    const { operator, read_only } = await get("whoami");
    Object.assign(session, { operator, readOnly: read_only });
  } catch (error) {
    return error.status === 401 ? signOut("The server does not know this token.") : askForToken(error.message);
  }
  openPage();
}

function switchTheme() {
  const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

function side(current) {
  const link = ([name, { title }]) =>
    h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, icon(name), title);
  const tool = (name, title, onclick) => h("button.quiet", { title, "aria-label": title, onclick }, icon(name));
  return h(
    "aside.side",
    brand(),
    h("nav", Object.entries(PAGES).map(link)),
    h(
      "div.account",
      h("div", h("strong", session.operator), h("div.muted.small", session.readOnly ? "Read only" : "Operator")),
      tool("theme", "Switch theme", switchTheme),
      tool("leave", "Sign out", () => signOut()),
    ),
  );
}

function openPage() {
  const [path, query] = location.hash.slice(2).split("?");
  const name = Object.hasOwn(PAGES, path) ? path : "overview";
  const { title, open } = PAGES[name];
  view = { ...open(new URLSearchParams(query)), liveness: h("div"), problem: h("div", { hidden: true }) };
  const heading = h("header.row.spread", h("h1", title), view.liveness);
  app.replaceChildren(h("div.shell", side(name), h("main", heading, view.problem, view.element)));
  scrollTo(0, 0);
  document.title = `${title} · Rate limits`;
  refresh();
}

async function refresh() {
  const asked = view;
  if (!asked || asked.isBusy) return;
  asked.isBusy = true;
  const error = await asked.refresh().then(() => null, (error) => error);
  asked.isBusy = false;
  if (error?.status === 401) return signOut("The token is no longer accepted.");
  show(asked.liveness, error ? status("bad", "Not updating") : status("good", "Live"));
  show(asked.problem, error && notice("bad", error.message));
  asked.problem.hidden = !error;
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", () => (session.takeTokenFromLink() ? signIn() : view && openPage()));
addEventListener("stale", refresh);
setInterval(() => document.hidden || refresh(), REFRESH_MS);
session.takeTokenFromLink();
signIn();
