// SPDX-License-Identifier: MIT
/*
 * The one way to say which cgroups are meant, in collectd.conf and on a command
 * line. A selector is a path from the hierarchy's root, or else a name: that of
 * a default target, a systemd unit or a container. Both may have wildcards.
 *
 *   /system.slice   service-nginx   postgresql.service   web   docker-*
 */
#ifndef CGPERF_CGROUP_SELECTOR_H
#define CGPERF_CGROUP_SELECTOR_H

#include "cgroup/identity.h"
#include "cgroup/pattern.h"

struct selector {
  bool is_name;
  struct pattern *pattern; /* for a name, with a "/" before it */
};

/* After either of these has succeeded, call selector_done(). */
int selector_parse(const char *text, struct selector *ret, struct error *error);

/* Selects exactly this path, even if it has a "*". */
int selector_of_path(const char *path, struct selector *ret);
void selector_done(struct selector *selector);

const char *selector_text(const struct selector *selector);

/* Whether a selector that is a name fits this text. */
bool selector_fits_name(const struct selector *selector, const char *name);

/* Only a name needs `identity`, and only a path gives captures. */
bool selector_matches(const struct selector *selector, const char *path,
                      const struct identity *identity, struct captures *ret);

#endif
