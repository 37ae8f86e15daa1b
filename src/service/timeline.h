// SPDX-License-Identifier: MIT
/* What a target's page needs to know, as JSON. */
#ifndef CGPERF_SERVICE_TIMELINE_H
#define CGPERF_SERVICE_TIMELINE_H

#include "service/registry.h"
#include "service/saved.h"
#include "service/settings.h"

/*
 * Writes the target's state and saved profiles, and the history's windows in
 * the span. Gives -ENXIO if nothing at all is known of the target.
 */
int timeline_write(const struct profile_settings *settings,
                   struct registry *registry, struct saved *saved,
                   const struct order *order, FILE *out, struct error *error);

#endif
