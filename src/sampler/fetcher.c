// SPDX-License-Identifier: MIT
#include "sampler/fetcher.h"

#include "base/channel.h"
#include "base/child.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/sandbox.h"
#include "base/text.h"
#include "sampler/root.h"
#include "stacks/sections.h"

#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_CACHE "/var/cache"
#define CACHE_NAME "cgperf-debuginfod"
#define PAUSE_AFTER_TIMEOUT (300 * NS_PER_SECOND)
#define LOOK_INTERVAL_MS 100
#define MAX_FILE_BYTES "2147483647"

struct fetch_order {
  struct debuginfod_settings settings;
  char build_id[BUILD_ID_SIZE];
};

void fetcher_configure(const char *urls, struct debuginfod_settings *ret) {
  static const char *const proxies[] = {"http_proxy", "https_proxy",
                                        "no_proxy"};
  const char *cache = getenv("DEBUGINFOD_CACHE_PATH");

  for (size_t i = 0; i < COUNT_OF(proxies); i++) {
    const char *value = getenv(proxies[i]);

    text_format(ret->proxies[i], sizeof(ret->proxies[i]), "%s=%s", proxies[i],
                value ? value : "");
  }
  if (!urls || !*urls)
    urls = getenv("DEBUGINFOD_URLS");
  if (!urls || !text_format(ret->urls, sizeof(ret->urls), "%s", urls))
    *ret->urls = '\0';
  text_format(ret->cache, sizeof(ret->cache), "%s",
              cache && *cache ? cache : DEFAULT_CACHE);
}

/* The fetcher does this as root, since "nobody" may not reach the folder. */
static bool enter_cache(const char *parent) {
  mkdir(parent, 0755);
  if (chdir(parent) < 0)
    return false;
  if (mkdir(CACHE_NAME, 0700) == 0 &&
      lchown(CACHE_NAME, SANDBOX_USER, SANDBOX_USER) < 0 && errno != EPERM)
    return false;
  return chdir(CACHE_NAME) == 0;
}

static bool set_environment(struct debuginfod_settings *settings) {
  bool is_set = setenv("DEBUGINFOD_URLS", settings->urls, 1) == 0 &&
                setenv("DEBUGINFOD_CACHE_PATH", "files", 1) == 0 &&
                setenv("DEBUGINFOD_MAXSIZE", MAX_FILE_BYTES, 1) == 0;

  for (size_t i = 0; is_set && i < COUNT_OF(settings->proxies); i++)
    is_set = putenv(settings->proxies[i]) == 0;
  return is_set;
}

void fetcher_main(void) {
  struct fetch_order order;
  debuginfod_client *client = NULL;
  int fd = -1;

  if (packet_receive(HELPER_FIRST_FD, &order, sizeof(order), NULL) == 0 &&
      enter_cache(order.settings.cache) &&
      sandbox_drop_privileges(&(struct error){0}) == 0 &&
      set_environment(&order.settings))
    client = debuginfod_begin();
  if (client)
    fd = debuginfod_find_debuginfo(client, (unsigned char *)order.build_id, 0,
                                   NULL);
  packet_send(HELPER_FIRST_FD, "", 1, fd < 0 ? -1 : fd);
  _exit(EXIT_SUCCESS);
}

/* It notes a step at each look, so that the wait is not taken for a hang. */
static bool await_answer(int socket, uint64_t patience) {
  uint64_t deadline = clock_now() + patience;
  struct pollfd answer = {.fd = socket, .events = POLLIN};
  struct hazard outer;

  while (!answer.revents && clock_now() < deadline) {
    hazard_begin((struct hazard){.kind = HAZARD_DOWNLOAD}, &outer);
    poll(&answer, 1, LOOK_INTERVAL_MS);
    hazard_end(outer);
  }
  return answer.revents;
}

/* libdebuginfod leaves an empty file for one that no server has. */
static int open_cached(const char *cache, const char *build_id) {
  char path[PATH_MAX + sizeof(CACHE_NAME)];

  text_format(path, sizeof(path), "%s/" CACHE_NAME, cache);

  int dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (dir < 0)
    return -errno;
  text_format(path, sizeof(path), "/files/%s/debuginfo", build_id);

  int fd = open_inside(dir, path);
  if (fd >= 0 && !is_elf(fd))
    fd_drop(&fd);
  close(dir);
  return fd;
}

int fetch_debug_file(const struct debuginfod_settings *settings,
                     const char *build_id) {
  static uint64_t paused_until;
  static struct child overdue; /* it goes on, so that the file is there later */
  struct fetch_order order = {.settings = *settings};
  struct child fetcher = {0};
  int ends[2], fd = -1;

  if (!*settings->urls || !text_is_made_of(build_id, TEXT_HEX) ||
      !text_format(order.build_id, sizeof(order.build_id), "%s", build_id))
    return -ENOENT;
  if ((fd = open_cached(settings->cache, build_id)) >= 0 ||
      clock_now() < paused_until)
    return fd;
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
    return -errno;

  bool has_begun =
      child_start_helper(FETCHER_NAME, &ends[1], 1, &fetcher) == 0 &&
      packet_send(ends[0], &order, sizeof(order), -1) == 0;
  close(ends[1]);
  if (has_begun && !await_answer(ends[0], settings->patience)) {
    paused_until = clock_now() + PAUSE_AFTER_TIMEOUT;
    child_end(&overdue, LOOK_INTERVAL_MS);
    overdue = fetcher;
  } else {
    if (has_begun)
      packet_receive(ends[0], &(char){0}, 1, &fd);
    child_end(&fetcher, LOOK_INTERVAL_MS);
  }
  close(ends[0]);
  return fd < 0 ? -ENOENT : fd_keep(fd);
}
