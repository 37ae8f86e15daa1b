// SPDX-License-Identifier: MIT
#include "rdt/internal.h"

bool signature_has(const struct signature *s,
                   const struct rdt_subject *subject) {
  for (size_t i = 0; i < s->count; i++)
    if (s->subjects[i] == subject)
      return true;
  return false;
}

bool signature_within(const struct signature *inner,
                      const struct signature *outer) {
  for (size_t i = 0; i < inner->count; i++)
    if (!signature_has(outer, inner->subjects[i]))
      return false;
  return true;
}

void signature_add(struct signature *s, struct rdt_subject *subject) {
  if (s->count < RDT_MAX_NESTING && !signature_has(s, subject))
    s->subjects[s->count++] = subject;
}

void signature_remove(struct signature *s, const struct rdt_subject *subject) {
  size_t kept = 0;

  for (size_t i = 0; i < s->count; i++)
    if (s->subjects[i] != subject)
      s->subjects[kept++] = s->subjects[i];
  s->count = kept;
}

void signature_intersect(struct signature *s, const struct signature *other) {
  for (size_t i = s->count; i-- > 0;)
    if (!signature_has(other, s->subjects[i]))
      signature_remove(s, s->subjects[i]);
}
