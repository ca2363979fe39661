// Builds and updates elements. Strings only ever become text nodes, never markup.

const SVG_TAGS = new Set(["svg", "path"]);
const HANDLERS = ["onclick", "onpointermove", "onpointerleave"];

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** An element from `tag.class.class`, optional attributes and handlers, and children. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(properties)) {
    if (value === false || value == null) continue;
    if (name === "class") classes.push(...value.split(" ").filter(Boolean));
    else if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

/** Makes `parent` show `children`, keeping its nodes where it can, and with them focus and scroll. */
export function show(parent, ...children) {
  const wanted = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  wanted.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old instanceof Element) update(old, child);
    else if (old.data !== child.data) old.data = child.data;
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, wanted) {
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    // The content security policy refuses the `style` attribute, but not the property.
    if (name === "style") old.style.cssText = wanted.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = wanted[name];
  show(old, [...wanted.childNodes]);
}
