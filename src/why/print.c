// SPDX-License-Identifier: MIT
#include "why/print.h"

#include "base/json_members.h"
#include "why/explain.h"

/* A heading comes only with something under it. */
static void print_sentences(const char *heading, const char *indent,
                            const struct sentences *sentences, FILE *out) {
  if (heading && sentences->count)
    fprintf(out, "\n%s\n", heading);
  for (size_t i = 0; i < sentences->count; i++)
    fprintf(out, "%s%s\n", indent, sentences->texts[i]);
}

void why_print_text(const struct evidence *evidence, FILE *out) {
  struct diagnosis diagnosis;
  struct sentences sentences;
  struct cause_text text;

  diagnose(evidence, &diagnosis);
  explain_overview(evidence, &diagnosis, &sentences);
  print_sentences(NULL, "", &sentences, out);
  for (size_t i = 0; i < diagnosis.nr_causes; i++) {
    explain_cause(evidence, &diagnosis, &diagnosis.causes[i], &text);
    fprintf(out, "\n%s\n", text.summary);
    print_sentences(NULL, "  ", &text.evidence, out);
    fprintf(out, "  To confirm: %s\n  To relieve it: %s\n", text.confirm,
            text.relieve);
  }
  explain_changes(evidence, &diagnosis, &sentences);
  print_sentences("Compared with the history:", "  ", &sentences, out);
  explain_unseen(evidence, &diagnosis, &sentences);
  print_sentences("What cgperf could not see:", "  ", &sentences, out);
}

char *why_text(const struct evidence *evidence) {
  char *text = NULL;
  size_t size;
  FILE *out = open_memstream(&text, &size);

  if (!out)
    return NULL;
  why_print_text(evidence, out);

  bool is_whole = !ferror(out);
  if (fclose(out) == 0 && is_whole)
    return text;
  free(text);
  return NULL;
}

static void put_sentences(yajl_gen json, const char *key,
                          const struct sentences *sentences) {
  open_array(json, key);
  for (size_t i = 0; i < sentences->count; i++)
    json_put_string(json, sentences->texts[i]);
  yajl_gen_array_close(json);
}

static void put_if_known(yajl_gen json, const char *key, const char *text) {
  if (*text)
    put_string(json, key, text);
}

static void put_cause(yajl_gen json, const struct evidence *evidence,
                      const struct diagnosis *diagnosis,
                      const struct cause *cause) {
  struct cause_text text;

  explain_cause(evidence, diagnosis, cause, &text);
  yajl_gen_map_open(json);
  put_string(json, "kind", cause_kind_names[cause->kind]);
  put_number(json, "share", round(1000 * cause->share) / 1000);
  put_string(json, "summary", text.summary);
  if (cause->kind == CAUSE_NEIGHBOUR) {
    put_if_known(json, "neighbour", evidence->neighbours->name);
    put_if_known(json, "neighbour_function", evidence->neighbours->function);
  }
  if (cause->place) {
    put_if_known(json, "function", cause->place->function);
    put_if_known(json, "file", cause->place->file);
    put_number(json, "line", cause->place->line > 0 ? cause->place->line : NAN);
  }
  put_sentences(json, "evidence", &text.evidence);
  put_string(json, "confirm", text.confirm);
  put_string(json, "relieve", text.relieve);
  yajl_gen_map_close(json);
}

static void put_answer(yajl_gen json, const struct evidence *evidence,
                       const char *text) {
  struct diagnosis diagnosis;
  struct sentences sentences;

  diagnose(evidence, &diagnosis);
  yajl_gen_map_open(json);
  put_string(json, "target", evidence->target);
  put_number(json, "seconds", round(100 * evidence->seconds) / 100);
  put_bool(json, "ended", evidence->has_ended);
  open_array(json, "causes");
  for (size_t i = 0; i < diagnosis.nr_causes; i++)
    put_cause(json, evidence, &diagnosis, &diagnosis.causes[i]);
  yajl_gen_array_close(json);
  explain_remarks(evidence, &diagnosis, &sentences);
  put_sentences(json, "remarks", &sentences);
  explain_changes(evidence, &diagnosis, &sentences);
  put_sentences(json, "changes", &sentences);
  explain_unseen(evidence, &diagnosis, &sentences);
  put_sentences(json, "unseen", &sentences);
  put_string(json, "text", text);
  json_put_string(json, "measured");
  evidence_put(json, evidence);
  yajl_gen_map_close(json);
}

int why_print_json(const struct evidence *evidence, FILE *out) {
  char *text = why_text(evidence);
  yajl_gen json = text ? json_writer(out) : NULL;

  if (json) {
    put_answer(json, evidence, text);
    yajl_gen_free(json);
  }
  free(text);
  return json ? 0 : -ENOMEM;
}
