// SPDX-License-Identifier: MIT
#include "endpoint/index.h"

#include "base/text.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"color-scheme\" content=\"light dark\">\n"
    "<title>cgperf profiles</title>\n<style>\n"
    "body { font: 15px system-ui, sans-serif; margin: 2em }\n"
    "table { border-collapse: collapse }\n"
    "th, td { text-align: left; padding: .35em 2em .35em 0;"
    " border-bottom: 1px solid #8884 }\n"
    "a { margin-right: .6em }\n</style>\n<h1>cgperf profiles</h1>\n"
    "<p><b>CPU</b> is where time goes, and <b>faults</b> are the stacks that "
    "touch new memory. Both are recorded while you wait: add "
    "<code>&amp;seconds=N</code> for another length. <b>Heap</b> is resident "
    "memory now, by process and mapping.\n"
    "<table>\n<tr><th>Target<th>Flame graph<th>pprof<th>Cgroups\n";

/* A target's name needs no escaping. */
static void put_links(FILE *out, const char *target) {
  static const char *const links[][3] = {
      {"<td>", "flamegraph?", "CPU"},
      {"", "flamegraph?type=faults&amp;", "faults"},
      {"", "flamegraph?type=heap&amp;", "heap"},
      {"<td>", "profile?", "CPU"},
      {"", "faults?", "faults"},
      {"", "heap?", "heap"},
  };

  fprintf(out, "<tr><td>%s", target);
  for (size_t i = 0; i < COUNT_OF(links); i++)
    fprintf(out, "%s<a href=\"%starget=%s\">%s</a>", links[i][0], links[i][1],
            target, links[i][2]);
}

char *index_page(const struct roster *roster) {
  char *text = NULL;
  size_t size;

  FILE *out = open_memstream(&text, &size);
  if (!out)
    return NULL;
  fputs(head, out);
  put_links(out, NAME_SELF);
  fputs("<td><i>collectd itself</i>\n", out);
  ARRAY_FOREACH (entry, &roster->entries) {
    if (entry->cgroups.count == 0)
      continue;
    put_links(out, entry->name);
    fputs("<td>", out);
    markup_put(out, entry->cgroups.items[0]);
    if (entry->cgroups.count > 1)
      fprintf(out, " <i>and %zu more</i>", entry->cgroups.count - 1);
    fputc('\n', out);
  }
  fputs("</table>\n</html>\n", out);

  bool failed = ferror(out);
  if (fclose(out) != 0 || failed) {
    free(text);
    return NULL;
  }
  return text;
}
