// SPDX-License-Identifier: MIT
#include "service/complaints.h"

#include "base/array.h"
#include "base/clock.h"
#include "profile/store.h"

#include <string.h>

#define PAUSE (60 * NS_PER_SECOND)

bool complaints_allow(struct complaints *complaints, int status,
                      const char *text) {
  uint64_t cause = hash_bytes((uint64_t)status, text, text ? strlen(text) : 0);
  uint64_t now = clock_now();
  size_t slot = 0;

  pthread_mutex_lock(&complaints->lock);
  for (size_t i = 0; i < COUNT_OF(complaints->recent); i++) {
    if (complaints->recent[i].cause == cause) {
      slot = i;
      break;
    }
    if (complaints->recent[i].quiet_until <
        complaints->recent[slot].quiet_until)
      slot = i;
  }

  bool allowed = now >= complaints->recent[slot].quiet_until;
  if (allowed) {
    complaints->recent[slot].cause = cause;
    complaints->recent[slot].quiet_until = now + PAUSE;
  }
  pthread_mutex_unlock(&complaints->lock);
  return allowed;
}
