// SPDX-License-Identifier: MIT
#include "sampler/helpers.h"

#include "base/clock.h"
#include "sampler/opener.h"
#include "stacks/helper.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_ANSWER_SIZE 65536
#define LOOK_INTERVAL (100 * NS_PER_MS)
#define MAX_BLOCKED (1500 * NS_PER_MS)
/*
 * Of CPU time in one step. Parsing the largest programs takes a second or two.
 */
#define MAX_BUSY (10 * NS_PER_SECOND)
#define MAX_BUSY_DEMANGLING                                                    \
  (200 * NS_PER_MS) /* a real name takes microseconds */
#define FIRST_BAR_TIME (300 * NS_PER_SECOND)
#define MAX_BAR_TIME (86400 * NS_PER_SECOND)
#define END_PATIENCE_MS 200

void helpers_init(struct helpers *helpers, const struct host *host,
                  const struct helper_settings *settings) {
  *helpers =
      (struct helpers){.to_opener.fd = -1,
                       .from_stacks = {.fd = -1, .max_size = MAX_ANSWER_SIZE},
                       .host = host,
                       .settings = *settings,
                       .usual_nice = getpriority(PRIO_PROCESS, 0)};
}

/* Starting and stopping */

void helpers_stop(struct helpers *helpers) {
  for (size_t i = 0; i < NR_HELPERS; i++) {
    struct child *child = &helpers->children[i];

    child_kill(child);
    if (child->pid && array_push(&helpers->dying, *child) < 0)
      child_end(child, END_PATIENCE_MS);
    *child = (struct child){0};
    helpers->watches[i] = (struct helper_watch){0};
  }
  helpers->silence = 0;
  channel_close(&helpers->to_opener);
  channel_close(&helpers->from_stacks);
  if (helpers->page)
    munmap((void *)helpers->page, sizeof(*helpers->page));
  helpers->page = NULL;
}

void helpers_done(struct helpers *helpers) {
  helpers_stop(helpers);
  ARRAY_FOREACH (child, &helpers->dying)
    child_end(child, END_PATIENCE_MS);
  free(helpers->dying.items);
  free(helpers->bars.items);
}

/* Returns the page's descriptor, or a negative errno. */
static int make_page(struct helpers *helpers) {
  struct helper_page *page = MAP_FAILED;
  int fd = memfd_create("cgperf-hazards", MFD_CLOEXEC);
  size_t count = 0;

  if (fd >= 0 && ftruncate(fd, sizeof(*page)) == 0)
    page = mmap(NULL, sizeof(*page), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  if (page == MAP_FAILED) {
    int status = -errno;

    if (fd >= 0)
      close(fd);
    return status;
  }
  ARRAY_FOREACH (bar, &helpers->bars)
    if (bar->until)
      page->barred[count++] = bar->hazard;
  page->settings = helpers->settings;
  helpers->page = page;
  return fd;
}

/* Each is a pair of sockets: our end or the opener's, and then the other. */
enum { TO_OPENER, TO_STACKS, FROM_STACKS, QUESTIONS, NR_LINKS };

static int start_both(struct helpers *helpers, int links[NR_LINKS][2],
                      int page) {
  const int of_opener[] = {links[TO_OPENER][1], links[TO_STACKS][0],
                           links[QUESTIONS][0], page, helpers->host->root};
  const int of_stacks[] = {links[TO_STACKS][1], links[FROM_STACKS][1],
                           links[QUESTIONS][1], page};
  int status = child_start_helper(OPENER_NAME, of_opener, COUNT_OF(of_opener),
                                  &helpers->children[HELPER_OPENER]);

  return status < 0 ? status
                    : child_start_helper(STACKS_HELPER_NAME, of_stacks,
                                         COUNT_OF(of_stacks),
                                         &helpers->children[HELPER_STACKS]);
}

/*
 * Their work is small, but among thousands of busy threads their fair share of
 * a CPU is smaller. Once a file has made one spin, they no longer go first.
 */
static void set_priorities(const struct helpers *helpers) {
  int nice = helpers->usual_nice > 0 || helpers_have_bars(helpers)
                 ? helpers->usual_nice
                 : MOST_URGENT;

  for (size_t i = 0; i < NR_HELPERS; i++)
    setpriority(PRIO_PROCESS, (id_t)helpers->children[i].pid, nice);
}

int helpers_start(struct helpers *helpers, struct error *error) {
  int links[NR_LINKS][2], page = make_page(helpers), status = MIN(page, 0);

  memset(links, -1, sizeof(links));
  for (size_t i = 0; status == 0 && i < NR_LINKS; i++)
    if (socketpair(AF_UNIX,
                   (i == QUESTIONS ? SOCK_SEQPACKET : SOCK_STREAM) |
                       SOCK_CLOEXEC,
                   0, links[i]) < 0)
      status = -errno;
  if (status == 0)
    status = start_both(helpers, links, page);
  helpers->to_opener.fd = links[TO_OPENER][0];
  helpers->from_stacks.fd = links[FROM_STACKS][0];
  links[TO_OPENER][0] = links[FROM_STACKS][0] = -1;
  for (size_t i = 0; i < NR_LINKS; i++)
    for (size_t end = 0; end < 2; end++)
      if (links[i][end] >= 0)
        close(links[i][end]);
  if (page >= 0)
    close(page);
  if (status < 0) {
    helpers_stop(helpers);
    return fail(error, -status, "cannot start the helpers that name stacks: %s",
                strerror(-status));
  }
  set_priorities(helpers);
  return 0;
}

/* Barring */

bool helpers_have_bars(const struct helpers *helpers) {
  ARRAY_FOREACH (bar, &helpers->bars)
    if (bar->until)
      return true;
  return false;
}

static bool has_blocked_before(const struct helpers *helpers,
                               struct hazard hazard) {
  ARRAY_FOREACH (bar, &helpers->bars)
    if (bar->was_blocked && bar->hazard.device == hazard.device &&
        (bar->until || bar->hazard.kind == HAZARD_FILESYSTEM))
      return true;
  return false;
}

/* The oldest gives way when there are too many. */
static void add_bar(struct helpers *helpers, struct hazard hazard,
                    bool was_blocked, uint64_t now) {
  struct bar made = {hazard, .duration = FIRST_BAR_TIME,
                     .was_blocked =
                         was_blocked && hazard.kind != HAZARD_DEBUG_FILE};
  size_t kept = 0, excess = helpers->bars.count >= MAX_BARRED;

  /* One slow read may be a busy disk. Two files that hang are a dead mount. */
  if (made.was_blocked && hazard.device && has_blocked_before(helpers, hazard))
    made.hazard =
        (struct hazard){.kind = HAZARD_FILESYSTEM, .device = hazard.device};
  for (size_t i = excess; i < helpers->bars.count; i++) {
    const struct bar *bar = &helpers->bars.items[i];

    if (memcmp(&bar->hazard, &made.hazard, sizeof(hazard)) == 0)
      made.duration = MIN(2 * bar->duration, MAX_BAR_TIME);
    else
      helpers->bars.items[kept++] = *bar;
  }
  helpers->bars.count = kept;
  made.until = now + made.duration;
  (void)array_push(&helpers->bars, made);
}

static bool blame(struct helpers *helpers, size_t helper, bool was_blocked,
                  uint64_t now) {
  struct hazard hazard = helpers->page->activities[helper].hazard;
  bool is_known = hazard.kind > HAZARD_NONE && hazard.kind < HAZARD_FILESYSTEM;

  if (is_known)
    add_bar(helpers, hazard, was_blocked, now);
  return is_known;
}

bool helpers_blame(struct helpers *helpers, uint64_t now) {
  bool found = blame(helpers, HELPER_STACKS, false, now) ||
               blame(helpers, HELPER_OPENER, false, now);

  helpers_stop(helpers);
  return found;
}

void helpers_tidy(struct helpers *helpers, uint64_t now) {
  size_t kept = 0;

  ARRAY_FOREACH (child, &helpers->dying)
    if (!child_reap(child, 0))
      helpers->dying.items[kept++] = *child;
  helpers->dying.count = kept;
  ARRAY_FOREACH (bar, &helpers->bars) {
    if (bar->until && bar->until <= now) {
      bar->until = 0;
      helpers_stop(helpers);
    }
  }
}

/* Watching */

/* Time in which it waits for a CPU counts as neither busy nor blocked. */
static void look_at(struct helpers *helpers, size_t helper, uint64_t elapsed) {
  volatile const struct helper_activity *activity =
      &helpers->page->activities[helper];
  struct helper_watch *watch = &helpers->watches[helper];
  uint64_t steps = activity->steps;
  struct task_state state;

  if (steps != watch->steps || !activity->hazard.kind) {
    *watch = (struct helper_watch){.steps = steps};
    return;
  }
  if (host_task(helpers->host, helpers->children[helper].pid, &state) < 0)
    return;

  uint64_t runtime = state.runtime + 1;
  uint64_t ran = watch->runtime ? runtime - watch->runtime : 0;
  watch->busy += ran;
  watch->blocked = ran || state.runnable ? 0 : watch->blocked + elapsed;
  watch->runtime = runtime;
}

bool helpers_end_if_hung(struct helpers *helpers, uint64_t now) {
  if (now - helpers->looked < LOOK_INTERVAL)
    return false;

  /* A longer pause means that they had no work, or that we were stopped too. */
  uint64_t elapsed = MIN(now - helpers->looked, 2 * LOOK_INTERVAL);
  helpers->looked = now;
  helpers->silence += elapsed;
  if (helpers->page->activities[HELPER_OPENER].hazard.kind == HAZARD_DOWNLOAD)
    helpers->silence = 0;
  for (size_t i = 0; i < NR_HELPERS; i++) {
    uint64_t kind = helpers->page->activities[i].hazard.kind;
    struct helper_watch *watch = &helpers->watches[i];

    look_at(helpers, i, elapsed);
    /* The stacks helper may only be waiting for the opener. */
    if (i == HELPER_STACKS &&
        helpers->page->activities[HELPER_OPENER].hazard.kind)
      watch->blocked = 0;

    bool is_blocked = watch->blocked > MAX_BLOCKED;
    if (is_blocked ||
        watch->busy >
            (kind == HAZARD_DEMANGLING ? MAX_BUSY_DEMANGLING : MAX_BUSY)) {
      blame(helpers, i, is_blocked, now);
      helpers_stop(helpers);
      return true;
    }
  }
  return false;
}
