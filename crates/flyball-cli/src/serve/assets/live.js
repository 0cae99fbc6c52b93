// Keeps a page current: it fetches the page again, and replaces the sections that have changed.
// The page works without this script.

const MIN_PAUSE_MS = 1000;
/** How long a control takes no click once it has moved. The style sheet has the same for new ones. */
const SETTLE_MS = 700;
const CONTROLS = "form :is(button, summary)";

/** @type {WeakMap<Element, string>} Each section as the server last sent it. */
const served = new WeakMap();
let isPressed = false;

/**
 * What a form acts on, which is also the name under which its note is kept.
 * @param {HTMLFormElement | null} form
 */
function subjectOf(form) {
  return `${form?.getAttribute("action")} ${form?.querySelector("input[type=hidden]")?.outerHTML}`;
}

/**
 * Whether replacing a section would take away what the user is copying, or writing in a form that
 * still stands.
 * @param {Element} old
 * @param {Element | undefined} next
 */
function isInUse(old, next) {
  const fields = /** @type {NodeListOf<HTMLInputElement>} */ (
    old.querySelectorAll("input, textarea")
  );
  const subjects = [...(next?.querySelectorAll("form") ?? [])].map(subjectOf);
  const selection = getSelection();
  return (
    [...fields]
      .filter((it) => subjects.includes(subjectOf(it.form)))
      .some((it) => it.value !== it.defaultValue || it === document.activeElement) ||
    (selection?.isCollapsed === false && old.contains(selection.anchorNode))
  );
}

/**
 * Replaces a section, and keeps what was open, scrolled and focused in it.
 * @param {Element} old
 * @param {Element} next
 */
function replace(old, next) {
  const folds = [...old.querySelectorAll("details")];
  // A confirmation that is open must not pass to another form with the same words.
  /** @param {Element} it */
  const nameOf = (it) => `${it.firstElementChild?.textContent} ${subjectOf(it.closest("form"))}`;
  for (const fold of next.querySelectorAll("details")) {
    const at = folds.findIndex((it) => nameOf(it) === nameOf(fold));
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
 * Nothing may move under the pointer. So while that is on a link or a control, its section and
 * all above it stay as they are.
 * @param {HTMLElement} main
 * @param {HTMLElement} fresh
 */
function update(main, fresh) {
  const [olds, sections] = [[...main.children], [...fresh.children]];
  const aimed = olds.findIndex((it) => it.querySelector(":is(a, button, summary):hover"));
  const fixed = isPressed ? olds : olds.slice(0, aimed + 1);
  const places = [...main.querySelectorAll(CONTROLS)].map((it) => ({ it, at: placeOf(it) }));
  for (const old of olds.slice(fixed.length)) {
    if (!sections.some((it) => it.id === old.id) && !isInUse(old, undefined)) old.remove();
  }
  const lastFixed = sections.findLastIndex((next) => fixed.some((it) => it.id === next.id));
  let previous = fixed.at(-1);
  for (const [index, next] of sections.entries()) {
    served.set(next, next.outerHTML);
    if (index <= lastFixed) continue;
    const old = olds.find((it) => it.id === next.id);
    if (!old && previous) previous.after(next);
    else if (!old) main.prepend(next);
    else if (served.get(old) !== served.get(next) && !isInUse(old, next)) replace(old, next);
    previous = old?.isConnected ? old : next;
  }
  // A finger does not hover, so it may be on its way to where a control was.
  const inert = { pointerEvents: "none", opacity: 0.5 };
  for (const { it, at } of places) if (placeOf(it) !== at) it.animate([inert, inert], SETTLE_MS);

  const versions = (/** @type {Element[]} */ all) => all.map((it) => served.get(it)).join();
  const isBehind = versions([...main.children]) !== versions(sections);
  main.toggleAttribute("data-live", isBehind || fresh.hasAttribute("data-live"));
  document.getElementById("held")?.toggleAttribute("hidden", !isBehind || fixed.length === 0);
}

/** @param {Element} element */
function placeOf(element) {
  const { left, top } = element.getBoundingClientRect();
  return `${Math.round(left)} ${Math.round(top)}`;
}

function keepDrafts() {
  for (const note of document.querySelectorAll("textarea")) {
    note.value ||= sessionStorage.getItem(subjectOf(note.form)) ?? "";
  }
  addEventListener("input", ({ target }) => {
    if (target instanceof HTMLTextAreaElement)
      sessionStorage.setItem(subjectOf(target.form), target.value);
  });
  addEventListener("submit", ({ target }) => {
    const note = target instanceof HTMLFormElement && target.querySelector("textarea");
    if (note) sessionStorage.removeItem(subjectOf(note.form));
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
for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  addEventListener(type, () => {
    isPressed = type === "pointerdown";
  });
}
let pause = MIN_PAUSE_MS;
while (main?.hasAttribute("data-live")) {
  await new Promise((wake) => setTimeout(wake, pause));
  const began = performance.now();
  if (!document.hidden) await refresh(main);
  // A large run takes longer to render, and is asked for less often.
  pause = Math.max(MIN_PAUSE_MS, 4 * (performance.now() - began));
}
