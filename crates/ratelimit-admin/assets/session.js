// Who is signed in. The token stays in this tab, and leaves the address bar at once.

const KEY = `token:${new URL("..", import.meta.url).pathname}`;

export const session = {
  operator: "",
  readOnly: true,

  get token() {
    return sessionStorage.getItem(KEY);
  },

  set token(token) {
    if (token) sessionStorage.setItem(KEY, token);
    else sessionStorage.removeItem(KEY);
  },

  /** Takes the token from a link that ends in `#token=...`, and tells whether there was one. */
  takeTokenFromLink() {
    if (!location.hash.startsWith("#token=")) return false;
    this.token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
    history.replaceState(null, "", location.pathname);
    return true;
  },
};
