// A target's page. Its address says what it shows: a range of the history (from and
// until, and perhaps base_from and base_until to compare with), or a saved profile.
// Loading an address never starts a recording.

const MINUTE = 60000, REFRESH_MS = 10000, FIRST_RANGE = 5 * MINUTE, WHY_SECONDS = 5;
const LENGTHS = { "15 min": 15, hour: 60, "6 hours": 360, day: 1440, week: 10080, month: 44640 };
const byId = (id) => document.getElementById(id);
const target = document.querySelector("h1").textContent;
const { elements: range } = byId("range"), { elements: wish } = byId("record");

let length = 15 * MINUTE; // of the timeline
let facts = null; // the latest answer of the route "timeline"
let loading = null; // cancels the profile that is being fetched

// The address

const query = () => new URLSearchParams(location.search);
const timeText = (ms) => `@${Math.round(ms) / 1000}`;
const rangeQuery = ([from, until], prefix = "") => ({ [`${prefix}from`]: timeText(from), [`${prefix}until`]: timeText(until) });

// What the service needs for the range with this prefix, or null.
function partOfAddress(prefix) {
  const given = ["from", "until"].filter((end) => query().has(prefix + end));
  return given.length ? Object.fromEntries(given.map((end) => [end, query().get(prefix + end)])) : null;
}

function go(parameters, replaces = false) {
  const search = String(new URLSearchParams(parameters)).replaceAll("%40", "@");
  history[replaces ? "replaceState" : "pushState"](null, "", `?${search}${location.hash}`);
  show();
}

function goToRanges(chosen, base) {
  go({ ...rangeQuery(chosen), ...(base && rangeQuery(base, "base_")) });
}

// The service

// Without the user name and password that the page's own address may have.
const routeTo = (route, parameters) =>
  `${location.origin}${location.pathname}debug/pprof/${route}?${new URLSearchParams(parameters)}`;

async function ask(route, parameters, signal) {
  const response = await fetch(routeTo(route, parameters), { signal }).catch((error) => {
    throw signal?.aborted ? error : new Error("the profile service does not answer; it may be restarting");
  });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

function say(id, text) {
  byId(id).hidden = !text;
  byId(id).textContent = text && `${text[0].toUpperCase()}${text.slice(1)}.`;
}

// The target's state and its timeline

const timeline = new Timeline(byId("timeline"), (chosen, isBase) => {
  if (isBase && timeline.marks.chosen) goToRanges(timeline.marks.chosen, chosen);
  else goToRanges(chosen, timeline.marks.base);
});

function describeSaved(id) {
  const [kind, stamp] = id.split("-");
  const time = Date.parse(stamp.replace(/(....)(..)(..)T(..)(..)/, "$1-$2-$3T$4:$5:"));
  const what = {
    cpu: "CPU time",
    offcpu: "time blocked",
    allocs: "allocations still in use",
    faults: "page faults",
    heap: "resident memory",
    warning: "CPU time at a warning",
  }[kind];
  return { id, time, text: `${localTime(time)}, ${what}` };
}

function showFacts() {
  const { running, stopped, last_sampled: sampled, cgroups } = facts;
  const when = stopped ? ` at ${localTime(stopped)}` : sampled ? `; it last ran at about ${localTime(sampled)}` : "";
  say("stopped", running ? "" : `this target has stopped${when}`);
  byId("cgroups").textContent = target === "_self" ? "the daemon itself"
    : cgroups.slice(0, 3).join(", ") + (cgroups.length > 3 ? ` and ${cgroups.length - 3} more` : "");
  byId("history").hidden = !facts.has_history;
  byId("no-history").hidden = facts.continuous || facts.has_history;
  byId("record").hidden = !running;
  byId("why").hidden = !running || target === "_self";
  wish.seconds.max = facts.max_seconds;
  if (wish.seconds.value > facts.max_seconds) wish.seconds.value = facts.max_seconds;

  const saved = facts.saved.map(describeSaved).sort((a, b) => b.time - a.time);
  byId("saved").hidden = !saved.length;
  if (byId("saved").length !== saved.length + 1)
    byId("saved").replaceChildren(new Option("Saved profiles", ""), ...saved.map(({ id, text }) => new Option(text, id)));
  byId("saved").value = facts.saved.includes(query().get("saved")) ? query().get("saved") : "";
  for (const button of byId("lengths").children)
    button.setAttribute("aria-pressed", LENGTHS[button.textContent] * MINUTE === length);
  timeline.paint(facts);
}

async function refresh() {
  const asked = length, answer = await ask("timeline", { from: `${asked / 1000}s` });
  if (asked !== length) return;
  facts = answer;
  showFacts();
}

// Makes the timeline long enough to show a time.
function reachBackTo(time) {
  const needed = Object.values(LENGTHS).map((minutes) => minutes * MINUTE).find((ms) => facts.until - ms <= time);
  if (!(needed > length)) return;
  length = needed;
  refresh().catch(() => {});
}

// The profile

function showRanges(profile, earlier) {
  const [chosen, base] = [profile, earlier].map((each) => each && [each.time, each.time + each.duration]);
  timeline.mark({ chosen, base });
  for (const [prefix, ends] of [["", chosen], ["base_", base]])
    for (const [i, end] of ["from", "until"].entries())
      if (ends || prefix) range[prefix + end].value = ends ? localTime(ends[i] + 500).replace(" ", "T") : "";
  byId("base").hidden = !base;
  byId("compare").hidden = !chosen || Boolean(base);
  if (chosen) reachBackTo(Math.min(chosen[0], base?.[0] ?? Infinity));
}

function showDownloads(parameters, profile) {
  const name = `${target}-${localTime(profile.time).replace(" ", "T").replace(/[-:]/g, "")}`;
  for (const [id, route, ending] of [["pprof", "profile", "pb.gz"], ["svg", "flamegraph", "svg"]])
    Object.assign(byId(id), { href: routeTo(route, parameters), download: `${name}.${ending}` });
}

// "from=10m" would mean another time tomorrow.
function makeAddressLasting(profile, earlier) {
  const isLasting = (prefix) => ["from", "until"].every((end) => query().get(prefix + end)?.startsWith("@"));
  if (isLasting("") && (!earlier || isLasting("base_"))) return false;
  const spanOf = ({ time, duration }) => [time, time + duration];
  go({ ...rangeQuery(spanOf(profile)), ...(earlier && rangeQuery(spanOf(earlier), "base_")) }, true);
  return true;
}

async function show() {
  const saved = query().get("saved"), parameters = saved ? { saved } : partOfAddress("");
  const base = !saved && parameters && partOfAddress("base_");
  loading?.abort();
  const { signal } = (loading = new AbortController());
  let problem = "";
  const load = (wanted) => (wanted ? ask("stacks", wanted, signal) : Promise.resolve(null)).catch((error) => {
    problem ||= error.message;
    return null;
  });

  byId("profile").setAttribute("aria-busy", true);
  // A warning from an older release has a profile but no diagnosis.
  const why = saved?.startsWith("warning-") && ask("why", { saved }, signal).catch(() => null);
  const [profile, earlier, answer] = await Promise.all([load(parameters), load(base), why]);
  if (signal.aborted || (profile && !saved && !problem && makeAddressLasting(profile, earlier))) return;
  say("problem", problem && (profile ? `there is nothing to compare with: ${problem}` : problem));
  byId("profile").replaceChildren(...(profile ? [new Viewer(profile, { earlier, isAlone: true }).element] : []));
  byId("profile").setAttribute("aria-busy", false);
  byId("downloads").hidden = !profile;
  showAnswer(answer?.text);
  document.title = `${profile ? `${profile.title}, ${describeTime(profile)}` : target} – cgperf`;
  showRanges(saved ? null : profile, profile && earlier);
  showFacts();
  if (profile) showDownloads(parameters, profile);
}

// The diagnosis

function showAnswer(text) {
  byId("answer").hidden = !text;
  byId("answer").textContent = text;
}

// Recording

// Shows a progress bar and a way to cancel while `work` asks the service.
async function whileWaiting(what, seconds, work) {
  const [text, bar, cancel] = byId("progress").children, controller = new AbortController(), began = Date.now();
  const tick = () => {
    bar.value = Math.min((Date.now() - began) / (1000 * seconds || 1), 1);
    text.textContent = seconds ? `${what}: ${Math.floor(bar.value * seconds)} of ${seconds} s` : what;
  };
  const setBusy = (isBusy) => {
    byId("progress").hidden = !isBusy;
    byId("why").disabled = byId("record").querySelector("button").disabled = isBusy;
  };
  const timer = setInterval(tick, 200);

  tick();
  say("problem", "");
  cancel.onclick = () => controller.abort();
  setBusy(true);
  try {
    await work(controller.signal);
  } catch (error) {
    if (!controller.signal.aborted) say("problem", error.message);
  }
  clearInterval(timer);
  setBusy(false);
}

function record() {
  const type = wish.type.value, seconds = type === "heap" ? 0 : Number(wish.seconds.value);
  whileWaiting(seconds ? "Recording" : "Reading its memory", seconds, async (signal) => {
    const { saved } = await ask("record", { type, seconds }, signal);
    await refresh();
    go({ saved });
  });
}

function askWhy() {
  const seconds = Math.min(WHY_SECONDS, facts.max_seconds);
  showAnswer("");
  whileWaiting("Watching", seconds, async (signal) => showAnswer((await ask("why", { seconds }, signal)).text));
}

// The controls

for (const [name, minutes] of Object.entries(LENGTHS))
  byId("lengths").append(" ", make("button", {
    click: () => {
      length = minutes * MINUTE;
      refresh().catch((error) => say("problem", error.message));
    },
  }, name));

byId("range").addEventListener("submit", (event) => {
  const typed = (prefix) => ["from", "until"].map((end) => Date.parse(range[prefix + end].value));
  event.preventDefault();
  goToRanges(typed(""), typed("base_").every(Number.isFinite) && typed("base_"));
});
byId("compare").addEventListener("click", () => {
  const [from, until] = timeline.marks.chosen;
  goToRanges([from, until], [from - (until - from), from]);
});
byId("stop-comparing").addEventListener("click", () => goToRanges(timeline.marks.chosen));
byId("record").addEventListener("submit", (event) => {
  event.preventDefault();
  record();
});
byId("why").addEventListener("click", askWhy);
wish.type.addEventListener("change", () => (byId("how-long").hidden = wish.type.value === "heap"));
byId("saved").addEventListener("change", ({ target: { value } }) => value && go({ saved: value }));
addEventListener("popstate", show);
setInterval(() => document.hidden || timeline.drag || refresh().catch(() => {}), REFRESH_MS);

// Without a query it shows the last minutes in which the target ran.
refresh().then(() => {
  const end = facts.running ? facts.until : facts.last_sampled;
  if (location.search || !(facts.running ? facts.continuous : end)) show();
  else go({ from: timeText(end - FIRST_RANGE), ...(!facts.running && { until: timeText(end) }) }, true);
}, (error) => say("problem", error.message));
