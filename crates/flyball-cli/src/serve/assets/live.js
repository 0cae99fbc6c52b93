// Keeps a page current: it fetches the page again, and replaces the sections that have changed.
// The page works without this script.

const MIN_PAUSE_MS = 1000;

/** @type {WeakMap<Element, string>} Each section as the server last sent it. */
const served = new WeakMap();

/**
 * Whether replacing the section would take away something that the user is writing, copying
 * or about to press.
 * @param {Element} section
 */
function isInUse(section) {
  const fields = /** @type {NodeListOf<HTMLInputElement>} */ (
    section.querySelectorAll("input, textarea")
  );
  const selection = getSelection();
  return (
    section.querySelector("button:hover") !== null ||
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
    const at = folds.findIndex((it) => it.firstElementChild?.textContent === title);
    if (at >= 0) fold.open = folds.splice(at, 1)[0].open;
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
  const versions = (/** @type {Element[]} */ all) => all.map((it) => served.get(it)).join();
  const isBehind = versions([...main.children]) !== versions(sections);
  main.toggleAttribute("data-live", isBehind || fresh.hasAttribute("data-live"));
}

/**
 * The name under which a note is kept while the user is on other pages.
 * @param {HTMLTextAreaElement} note
 */
function draftKey(note) {
  return `${note.form?.getAttribute("action")} ${note.form?.querySelector("input")?.value}`;
}

function keepDrafts() {
  for (const note of document.querySelectorAll("textarea")) {
    note.value ||= sessionStorage.getItem(draftKey(note)) ?? "";
  }
  addEventListener("input", ({ target }) => {
    if (target instanceof HTMLTextAreaElement)
      sessionStorage.setItem(draftKey(target), target.value);
  });
  addEventListener("submit", ({ target }) => {
    const note = target instanceof HTMLFormElement && target.querySelector("textarea");
    if (note) sessionStorage.removeItem(draftKey(note));
  });
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const text = await fetch(location.href)
    .then((response) => (response.ok ? response.text() : ""))
    .catch(() => "");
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
keepDrafts();
let pause = MIN_PAUSE_MS;
while (main?.hasAttribute("data-live")) {
  await new Promise((wake) => setTimeout(wake, pause));
  const began = performance.now();
  if (!document.hidden) await refresh(main);
  // A large run takes longer to render, and is asked for less often.
  pause = Math.max(MIN_PAUSE_MS, 4 * (performance.now() - began));
}
