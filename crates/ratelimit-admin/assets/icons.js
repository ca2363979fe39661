// Line icons on a grid of 24.

import { h } from "./dom.js";

const PATHS = {
  overview: "M4 4v16h16M8 15l4-5 3 3 5-7",
  talkers: "M4 6h16M4 12h11M4 18h6",
  lookup: "M17 10.5a6.5 6.5 0 1 1-13 0 6.5 6.5 0 0 1 13 0M15.5 15.5 20 20",
  rules: "M12 3 5 6v6c0 4 3 7 7 9 4-2 7-5 7-9V6z",
  policy: "M14 3H6v18h12V7zM14 3v4h4M9 12h6M9 16h6",
  health: "M3 12h4l3-7 4 14 3-7h4",
  outages: "M12 4 3 19h18zM12 10v4M12 16.5v.01",
  audit: "M20.5 12a8.5 8.5 0 1 1-17 0 8.5 8.5 0 0 1 17 0M12 7v5l3 2",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: PATHS[name] }));
