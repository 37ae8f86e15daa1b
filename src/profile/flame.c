// SPDX-License-Identifier: MIT
#include "profile/flame.h"

#include "base/clock.h"
#include "base/embed.h"
#include "base/text.h"
#include "profile/stacks.h"
#include "profile/words.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* Of the still picture, in pixels. */
#define MARGIN 10
#define SPAN 1180
#define PADDING 3
#define COLUMN 7.25 /* of the 12-pixel monospace font */
#define WIDTH (SPAN + 2 * MARGIN)
#define ROW 17
#define HEADER 40

#define NARROWEST 0.5

#define MAX_BOXES 10000 /* beyond it, the narrowest give way */
#define MAX_ROWS 1024
#define MAX_NOTES 12

EMBED(flame_script, "src/profile/viewer.bundle.js");

static const char style[] =
    ".still text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;"
    "fill:#1c1c1c;white-space:pre}"
    ".still .title{font-size:16px;font-weight:bold}"
    ".still .note{fill:#555}"
    ".still g rect{stroke:#fcfbf9;stroke-width:.4}";

struct box {
  const char *name;
  enum frame_kind kind;
  size_t row;
  double left, width; /* in the profile's unit */
  double value, base;
};

struct graph {
  const struct profile *profile;
  const struct flame *flame;
  struct stacks stacks;
  double total, narrowest;
  size_t boxes, rows;
  bool too_deep;
  size_t top; /* the y of the root */
  FILE *out;  /* NULL while measuring */
};

/* A differential graph gives a stack its larger value, so none goes unseen. */
static void weigh(const struct graph *graph, const struct stack *stack,
                  struct box *box) {
  const struct flame *flame = graph->flame;
  double value =
      (double)MAX(stack->values[flame->type], 0) / graph->profile->divisor;
  double base = 0;

  if (flame->differential)
    base = (double)MAX(stack->values[flame->base_type], 0) /
           graph->profile->divisor;
  box->value += value;
  box->base += base;
  box->width += MAX(value, base);
}

static void put_colour(const struct graph *graph, const struct box *box) {
  uint64_t hash = hash_bytes(0, box->name, strlen(box->name));
  int a = (int)(hash & 31), b = (int)(hash >> 8 & 15);

  if (graph->flame->differential) {
    double change = (box->value - box->base) / box->width;

    fprintf(graph->out, "hsl(%d,%.0f%%,%.0f%%)", change > 0 ? 4 : 215,
            90 * sqrt(fabs(change)), 90 - 26 * fabs(change));
  } else if (box->kind >= FRAME_PROCESS || *box->name == '[') {
    fprintf(graph->out, "hsl(40,8%%,%d%%)", 76 + b / 2);
  } else if (box->kind == FRAME_KERNEL) {
    fprintf(graph->out, "hsl(%d,55%%,%d%%)", 180 + a, 64 + b);
  } else {
    fprintf(graph->out, "hsl(%d,90%%,%d%%)", 12 + a, 58 + b);
  }
}

static void put_amounts(const struct graph *graph, const struct box *box) {
  const char *unit = graph->profile->types[graph->flame->type].unit;

  if (!graph->flame->differential) {
    fprintf(graph->out, "%s, %.2f%%", amount_of(box->value, unit).text,
            100 * box->width / graph->total);
    return;
  }
  fprintf(graph->out, "%s → %s, %s", amount_of(box->base, unit).text,
          amount_of(box->value, unit).text,
          amount_of_change(box->value - box->base, unit).text);
}

static void put_box(const struct graph *graph, const struct box *box) {
  double left = box->left / graph->total, width = box->width / graph->total;
  double columns = (width * SPAN - 2 * PADDING) / COLUMN;
  size_t y = graph->top + box->row * ROW;
  FILE *out = graph->out;

  fputs("<g><title>", out);
  markup_put(out, box->name);
  fputc('\n', out);
  put_amounts(graph, box);
  fprintf(out,
          "</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" "
          "rx=\"2\" fill=\"",
          MARGIN + left * SPAN, y, width * SPAN, ROW - 1);
  put_colour(graph, box);
  fprintf(out, "\"/><text x=\"%.2f\" y=\"%zu\">",
          MARGIN + left * SPAN + PADDING, y + 12);
  if (columns >= 3)
    markup_put_cut(out, box->name, (size_t)columns);
  fputs("</text></g>\n", out);
}

/*
 * Draws a box, which the stacks from `at` to `end` share, and those under it.
 */
static void draw(struct graph *graph, const struct box *box,
                 const struct stack *at, const struct stack *end) {
  size_t row = box->row;
  double left = box->left;

  if (box->width <= 0 || box->width < graph->narrowest)
    return;
  if (row == MAX_ROWS) {
    graph->too_deep = true;
    return;
  }
  graph->boxes++;
  graph->rows = MAX(graph->rows, row + 1);
  if (graph->out)
    put_box(graph, box);

  while (at < end && at->depth == row)
    at++;
  while (at < end) {
    const struct stack *first = at;
    struct frame frame = first->frames[row];
    struct box child = {.name = stacks_name(&graph->stacks, frame),
                        .kind = frame.kind,
                        .row = row + 1,
                        .left = left};

    for (; at < end && at->frames[row].name == frame.name; at++)
      weigh(graph, at, &child);
    draw(graph, &child, first, at);
    left += child.width;
  }
}

static void draw_all(struct graph *graph) {
  const struct stack *first = graph->stacks.items;
  struct box all = {.name = "all", .kind = FRAME_PROCESS};

  for (size_t i = 0; i < graph->stacks.count; i++)
    weigh(graph, first + i, &all);
  graph->total = all.width;
  graph->boxes = 0;
  graph->rows = 1;
  graph->too_deep = false;
  draw(graph, &all, first, first + graph->stacks.count);
}

static void measure(struct graph *graph) {
  graph->narrowest = INFINITY;
  draw_all(graph);
  graph->narrowest = graph->total * NARROWEST / SPAN;
  for (draw_all(graph); graph->boxes > MAX_BOXES; draw_all(graph))
    graph->narrowest *= 2;
}

/* "2026-03-01 14:05:00 UTC, for 30 s", or "" if the profile does not say. */
struct when {
  char text[96];
};

static struct when when_of(const struct profile *profile) {
  time_t began = profile->time / (int64_t)NS_PER_SECOND;
  struct when when = {""};
  struct tm fields;

  if (began && gmtime_r(&began, &fields) &&
      strftime(when.text, sizeof(when.text), "%F %T UTC", &fields) &&
      profile->duration)
    text_append(when.text, sizeof(when.text), ", for %s",
                amount_of((double)profile->duration, "nanoseconds").text);
  return when;
}

struct notes {
  const char *items[MAX_NOTES];
  size_t count;
  struct when when;
};

static void list_notes(const struct graph *graph, struct notes *notes) {
  const struct profile *profile = graph->profile;

  notes->when = when_of(profile);
  if (*notes->when.text)
    notes->items[notes->count++] = notes->when.text;

  if (graph->flame->differential)
    notes->items[notes->count++] =
        "Red grew and blue shrank. A stack is as wide as "
        "the larger of its two values.";
  if (graph->total <= 0)
    notes->items[notes->count++] = "No samples.";
  if (graph->too_deep)
    notes->items[notes->count++] =
        "The ends of the deepest stacks are not drawn.";
  ARRAY_FOREACH (comment, &profile->comments)
    if (notes->count < MAX_NOTES)
      notes->items[notes->count++] = *comment;
}

static const char *title_of(const struct flame *flame) {
  return flame->title ? flame->title : "Flame graph";
}

/* The browser shows it on the tab. */
static void put_title(const struct profile *profile, const struct flame *flame,
                      FILE *out) {
  struct when when = when_of(profile);

  fputs("<title>", out);
  markup_put(out, title_of(flame));
  fprintf(out, "%s%s</title>\n", *when.text ? ", " : "", when.text);
}

static void put_still(struct graph *graph, const struct notes *notes) {
  FILE *out = graph->out;

  fprintf(out,
          "<g class=\"still\">\n<style>%s</style>\n"
          "<rect width=\"100%%\" height=\"100%%\" fill=\"#fcfbf9\"/>\n"
          "<text class=\"title\" x=\"%d\" y=\"25\">",
          style, MARGIN);
  markup_put_cut(out, title_of(graph->flame), 120);
  fputs("</text>\n", out);
  for (size_t i = 0; i < notes->count; i++) {
    fprintf(out, "<text class=\"note\" x=\"%d\" y=\"%zu\">", MARGIN,
            HEADER + i * ROW + 8);
    markup_put_cut(out, notes->items[i], (size_t)(SPAN / COLUMN));
    fputs("</text>\n", out);
  }
  draw_all(graph);
  fputs("</g>\n", out);
}

static void put_svg(struct graph *graph, const char *data, FILE *out) {
  bool is_file = !graph->flame->embedded;
  struct notes notes = {0};

  measure(graph);
  list_notes(graph, &notes);
  graph->top = HEADER + notes.count * ROW + PADDING;
  graph->out = out;

  size_t height = graph->top + graph->rows * ROW + MARGIN;
  if (is_file)
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
  fprintf(out,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" "
          "width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\">\n",
          WIDTH, height, WIDTH, height);
  put_title(graph->profile, graph->flame, out);

  put_still(graph, &notes);
  fputs("<metadata>", out);
  markup_put(out, data);
  fputs("</metadata>\n", out);
  if (is_file)
    fprintf(out, "<script><![CDATA[\n%s]]></script>\n", flame_script);
  fputs("</svg>\n", out);
}

/* Gives the viewer's JSON, for the caller to free either way. */
static int make_data(const struct graph *graph, char **ret) {
  size_t size;
  FILE *memory = open_memstream(ret, &size);

  if (!memory)
    return -ENOMEM;

  int status = flame_write_data(graph->profile, graph->flame, memory);
  if (ferror(memory))
    status = -ENOMEM;
  return fclose(memory) == 0 ? status : -ENOMEM;
}

int flame_write(const struct profile *profile, const struct flame *flame,
                FILE *out) {
  struct graph graph = {.profile = profile, .flame = flame};
  char *data = NULL;
  int status = make_data(&graph, &data);

  if (status == 0)
    status = stacks_init(&graph.stacks, profile, true);
  if (status == 0)
    put_svg(&graph, data, out);
  stacks_done(&graph.stacks);
  free(data);
  return status;
}

int flame_write_page(const struct profile *profile, struct flame flame,
                     FILE *out) {
  fputs(FLAME_PAGE_HEAD, out);
  put_title(profile, &flame, out);
  fputs("<main>\n", out);

  flame.embedded = true;

  int status = flame_write(profile, &flame, out);
  fprintf(out, "</main>\n<script>\n%s</script>\n</html>\n", flame_script);
  return status;
}
