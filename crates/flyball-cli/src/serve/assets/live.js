// Keeps a page current: it fetches the page again, and replaces the sections that have changed.
// The page works without this script.

const MIN_PAUSE_MS = 1000;

/** @type {WeakMap<Element, string>} Each section as the server last sent it. */
const served = new WeakMap();

/**
 * Whether replacing the section would take away something that the user is writing or copying.
 * @param {Element} section
 */
function isInUse(section) {
  const fields = /** @type {NodeListOf<HTMLInputElement>} */ (
    section.querySelectorAll("input, textarea")
  );
  const selection = getSelection();
  return (
    [...fields].some((it) => it.value !== it.defaultValue || it === document.activeElement) ||
    (selection?.isCollapsed === false && section.contains(selection.anchorNode))
  );
}

/**
 * Replaces a section, and keeps what was open, scrolled and focused in it.
 * @param {Element} old
 * @param {Element} next
 */
function replace(old, next) {
  const folds = [...old.querySelectorAll("details")];
  for (const fold of next.querySelectorAll("details")) {
    const title = fold.firstElementChild?.textContent;
    fold.open = folds.find((it) => it.firstElementChild?.textContent === title)?.open ?? fold.open;
  }
  const scrolled = [...old.querySelectorAll("pre")].map((it) => [it.scrollLeft, it.scrollTop]);
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  old.replaceWith(next);
  for (const [index, pre] of next.querySelectorAll("pre").entries()) {
    pre.scrollTo(scrolled[index]?.[0] ?? 0, scrolled[index]?.[1] ?? 0);
  }
  // Only to its very twin, so that a key meant for one form cannot reach another.
  /** @param {Element} it */
  const identity = (it) => `${it.outerHTML}${it.closest("form")?.outerHTML}`;
  const twin =
    focused &&
    [...next.querySelectorAll(focused.localName)].find((it) => identity(it) === identity(focused));
  if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} main
 * @param {HTMLElement} fresh
 */
function update(main, fresh) {
  const sections = [...fresh.children];
  for (const old of [...main.children]) {
    if (!sections.some((it) => it.id === old.id) && !isInUse(old)) old.remove();
  }
  /** @type {Element | null} */
  let previous = null;
  for (const next of sections) {
    const old = [...main.children].find((it) => it.id === next.id);
    served.set(next, next.outerHTML);
    if (!old && previous) previous.after(next);
    else if (!old) main.prepend(next);
    else if (served.get(old) !== served.get(next) && !isInUse(old)) replace(old, next);
    previous = old?.isConnected ? old : next;
  }
  main.toggleAttribute("data-live", fresh.hasAttribute("data-live"));
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href).catch(() => null);
  const text = response?.ok ? await response.text() : "";
  const page = new DOMParser().parseFromString(text, "text/html");
  const fresh = page.querySelector("main");
  document.getElementById("offline")?.toggleAttribute("hidden", fresh !== null);
  if (fresh) {
    document.title = page.title;
    update(main, fresh);
  }
}

const main = document.querySelector("main");
for (const section of main?.children ?? []) served.set(section, section.outerHTML);
let pause = MIN_PAUSE_MS;
while (main?.hasAttribute("data-live")) {
  await new Promise((wake) => setTimeout(wake, pause));
  const began = performance.now();
  if (!document.hidden) await refresh(main);
  // A large run takes longer to render, and is asked for less often.
  pause = Math.max(MIN_PAUSE_MS, 4 * (performance.now() - began));
}
