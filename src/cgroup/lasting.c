// SPDX-License-Identifier: MIT
#include "cgroup/lasting.h"

#include "base/array.h"
#include "base/text.h"

#include <regex.h>
#include <string.h>

/* Kubernetes' generated names. */
#define RANDOM_ALPHABET "bcdfghjklmnpqrstvwxz2456789"
#define RANDOM_LENGTH 5
#define HASH_ALPHABET "456789bcdf"
#define MAX_PREFIX 58 /* what comes before the random part is cut to this */

/* Cuts off "-SUFFIX", if it has these characters and such a length. */
static bool cut_suffix(char *name, const char *characters, size_t shortest,
                       size_t longest) {
  char *dash = strrchr(name, '-');

  if (!dash || dash == name || !text_is_made_of(dash + 1, characters))
    return false;
  if (strlen(dash + 1) < shortest || strlen(dash + 1) > longest)
    return false;
  *dash = '\0';
  return true;
}

void lasting_workload(const char *pod, char ret[RUNTIME_TEXT_SIZE]) {
  size_t shortest_hash = 6;

  text_format(ret, RUNTIME_TEXT_SIZE, "%s", pod);
  if (!cut_suffix(ret, RANDOM_ALPHABET, RANDOM_LENGTH, RANDOM_LENGTH)) {
    if (strlen(ret) != MAX_PREFIX + RANDOM_LENGTH ||
        !text_is_made_of(ret + MAX_PREFIX, RANDOM_ALPHABET)) {
      cut_suffix(ret, TEXT_DIGITS, 1, 3); /* a StatefulSet's ordinal */
      return;
    }
    ret[MAX_PREFIX] = '\0';
    shortest_hash = 1;
  }
  /* A ReplicaSet's hash, or else a Job's index and a CronJob's time. */
  if (!cut_suffix(ret, HASH_ALPHABET, shortest_hash, 10)) {
    cut_suffix(ret, TEXT_DIGITS, 1, 7);
    cut_suffix(ret, TEXT_DIGITS, 8, 10);
  }
}

#define NUMBER "(0|[1-9][0-9]*)"
#define ADDRESS "[0-9a-f.:]+:" NUMBER

/*
 * From 300 up, so that a chosen instance such as "1-2-3" or "10-0-0-1" is none.
 */
#define PID "([3-9][0-9]{2}|[1-9][0-9]{3,})(_" NUMBER ")?"

/* The first pair of parentheses holds what recurs. */
static const struct generated_unit {
  const char *mark; /* every such name has it, which saves most searches */
  const char *expression;
} generated_units[] = {
    /*
     * A connection to a socket unit: its number, perhaps a cookie, and then
     * both addresses, or the peer's PID and UID.
     */
    {"@", "^([^@]+)@" NUMBER "-(" NUMBER "-)?(" ADDRESS "-" ADDRESS "|" PID
          "-" NUMBER "|unknown)$"},
    /* systemd-run without --unit. */
    {"run-", "^(run)-(u" NUMBER "(-s" NUMBER ")?|r[0-9a-f]{32}|p" NUMBER
             "-i" NUMBER ")$"},
    /* A service that dbus-broker has started. */
    {"dbus-:", "^dbus-:[0-9]+\\.[0-9]+-(.+)@[0-9]+$"},
};

void lasting_unit(char unit[NAME_MAX + 1]) {
  for (size_t i = 0; i < COUNT_OF(generated_units); i++) {
    const struct generated_unit *generated = &generated_units[i];
    regmatch_t parts[2];
    regex_t regex;

    if (!strstr(unit, generated->mark) ||
        regcomp(&regex, generated->expression, REG_EXTENDED) != 0)
      continue;
    if (regexec(&regex, unit, COUNT_OF(parts), parts, 0) == 0) {
      unit[parts[1].rm_eo] = '\0';
      memmove(unit, unit + parts[1].rm_so, strlen(unit + parts[1].rm_so) + 1);
    }
    regfree(&regex);
  }
}
