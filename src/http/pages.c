// SPDX-License-Identifier: MIT
#include "http/pages.h"

#include "base/embed.h"
#include "base/text.h"
#include "http/request.h"
#include "profile/flame.h"
#include "profile/words.h"

#include <ctype.h>

EMBED(pages_style, SOURCE_DIR "/src/http/pages.css");
EMBED(index_script, SOURCE_DIR "/src/http/index.js");
EMBED(target_body, SOURCE_DIR "/src/http/target.html");
EMBED(target_script, SOURCE_DIR "/src/http/target.js");
EMBED(timeline_script, SOURCE_DIR "/src/http/timeline.js");

/* Titles and targets' names need no escaping. */
static void put_head(const char *title, FILE *out) {
  fprintf(out,
          FLAME_PAGE_HEAD "<title>%s – cgperf</title>\n<style>\n%s</style>\n",
          title, pages_style);
}

/* The script sorts by `data-value`. */
static void put_load(const struct load *load, int kind, FILE *out) {
  double value = load ? load->values[kind] : NAN;

  if (isnan(value))
    fputs("<td title=\"not measured in the last interval\">–", out);
  else if (kind == LOAD_MEMORY)
    fprintf(out, "<td data-value=\"%.0f\">%s", value,
            amount_of(value, "bytes").text);
  else
    fprintf(out, "<td data-value=\"%g\">%.2f", value, value);
}

static void put_row(const char *target, const loads_t *loads, FILE *out) {
  const struct load *load = loads_find(loads, target);

  fprintf(out, "<tr><th><a href=\"../../target/%s/\">%s</a>", target, target);
  for (int kind = 0; kind < NR_LOADS; kind++)
    put_load(load, kind, out);
  fputs("<td>", out);
}

void page_write_index(const struct roster *targets, const loads_t *loads,
                      FILE *out) {
  put_head("Targets", out);
  fputs("<h1>Targets</h1>\n"
        "<p>Choose a target to see which code uses its CPU time and memory.\n"
        "<p><input id=\"filter\" type=\"search\" aria-label=\"Filter\" "
        "placeholder=\"Filter by name or cgroup\" autofocus> "
        "<span id=\"count\" role=\"status\"></span>\n"
        "<table id=\"targets\">\n<thead><tr><th><button>Target</button>"
        "<th title=\"the CPUs that it kept busy\"><button>CPUs</button>"
        "<th title=\"its tasks that were ready to run, and had no CPU\">"
        "<button>Waiting</button>"
        "<th title=\"its working set\"><button>Memory</button>"
        "<th><button>Cgroups</button>\n<tbody>\n",
        out);
  ARRAY_FOREACH (entry, &targets->entries) {
    put_row(entry->name, loads, out);
    markup_put(out, entry->cgroups.items[0]);
    if (entry->cgroups.count > 1)
      fprintf(out, " <i>and %zu more</i>", entry->cgroups.count - 1);
    fputc('\n', out);
  }
  put_row(NAME_SELF, loads, out);
  fprintf(
      out,
      "<i>the daemon itself</i>\n</table>\n<script>\n%s</script>\n</html>\n",
      index_script);
}

void page_write_target(const char *target, FILE *out) {
  put_head(target, out);
  fprintf(out,
          "<nav><a href=\"../.." INDEX_PATH "\">All targets</a></nav>\n"
          "<h1>%s</h1>\n%s<script>\n%s%s%s</script>\n</html>\n",
          target, target_body, flame_script, timeline_script, target_script);
}

void page_write_error(const char *text, const char *target, FILE *out) {
  put_head("No profile", out);
  fputs("<p class=\"problem\" role=\"alert\">", out);
  if (islower((unsigned char)*text))
    fputc(toupper(*text++), out);
  markup_put(out, text);
  fputs(".\n<ul>\n", out);
  if (target)
    fprintf(out, "<li><a href=\"/target/%s/\">Profiles of %s</a>\n", target,
            target);
  fputs("<li><a href=\"" INDEX_PATH "\">All targets</a>\n</ul>\n</html>\n",
        out);
}
