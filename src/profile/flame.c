// SPDX-License-Identifier: MIT
#include "profile/flame.h"

#include "base/embed.h"
#include "base/text.h"
#include "profile/stacks.h"
#include "profile/words.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/* In pixels. flame.js knows the first four too. */
#define MARGIN 10
#define SPAN 1180
#define PADDING 3
#define COLUMN 7.25 /* of the 12-pixel monospace font */
#define WIDTH (SPAN + 2 * MARGIN)
#define ROW 17
#define HEADER 40
#define FOOTER 28
#define NARROWEST 0.1

#define MAX_BOXES 30000 /* browsers crawl beyond; the narrowest give way */
#define MAX_ROWS 1024
#define MAX_NOTES 12

EMBED(flame_script, SOURCE_DIR "/src/profile/flame.js");

static const char style[] =
    ".flame text{font:12px 'DejaVu Sans Mono',Menlo,Consolas,monospace;"
    "fill:#1c1c1c;white-space:pre}"
    ".flame .title{font-size:16px;font-weight:bold}"
    ".flame .note{fill:#555}"
    ".flame .boxes g,.flame .reset{cursor:pointer}"
    ".flame .boxes text{pointer-events:none}"
    ".flame .boxes rect{stroke:#fcfbf9;stroke-width:.4}"
    ".flame .boxes g:hover rect{stroke:#000;stroke-width:1}"
    ".flame .boxes .match rect{fill:#d98cf5}"
    ".flame .below{opacity:.5}"
    ".flame .hidden{display:none}"
    ".flame .reset{fill:#0550ae;text-decoration:underline}"
    ".flame input{box-sizing:border-box;width:100%;height:100%;"
    "font:12px monospace}";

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
  size_t floor; /* the y of the lowest row */
  FILE *out;    /* NULL while measuring */
};

/* A differential graph gives a stack its larger value, so none goes unseen. */
static void weigh(const struct graph *graph, const struct stack *stack,
                  struct box *box) {
  const struct flame *flame = graph->flame;
  double value = (double)MAX(stack->values[flame->type], 0);
  double base = 0;

  if (flame->differential)
    base = flame->base_scale * (double)MAX(stack->values[flame->base_type], 0);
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
  } else if (box->kind == FRAME_PROCESS || *box->name == '[') {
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
  size_t y = graph->floor - box->row * ROW;
  FILE *out = graph->out;

  fprintf(out, "<g data-at=\"%zu %.9f %.9f\"><title>", box->row, left, width);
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
 * Draws a box, which the stacks from `at` to `end` share, and those above it.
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

static size_t list_notes(const struct graph *graph, const char **ret) {
  const struct profile *profile = graph->profile;
  size_t count = 0;

  if (graph->flame->differential)
    ret[count++] = "Red grew and blue shrank. A stack is as wide as the larger "
                   "of its two values.";
  if (graph->total <= 0)
    ret[count++] = "No samples.";
  if (graph->too_deep)
    ret[count++] = "The tops of the deepest stacks are not drawn.";
  for (size_t i = 0; i < profile->comments.count && count < MAX_NOTES; i++)
    ret[count++] = profile->comments.items[i];
  return count;
}

static void put_header(const struct graph *graph, size_t height,
                       const char *const *notes, size_t nr_notes) {
  FILE *out = graph->out;

  if (!graph->flame->embedded)
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
  fprintf(out,
          "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" "
          "width=\"%d\" height=\"%zu\" viewBox=\"0 0 %d %zu\">\n"
          "<style>%s</style>\n"
          "<rect width=\"100%%\" height=\"100%%\" fill=\"#fcfbf9\"/>\n"
          "<text class=\"title\" x=\"%d\" y=\"25\">",
          WIDTH, height, WIDTH, height, style, MARGIN);
  markup_put_cut(out, graph->flame->title ? graph->flame->title : "Flame graph",
                 86);
  fprintf(out,
          "</text>\n<text class=\"reset hidden\" x=\"%d\" y=\"25\" "
          "text-anchor=\"end\">Reset zoom</text>\n"
          "<foreignObject x=\"%d\" y=\"9\" width=\"240\" height=\"24\"><input "
          "xmlns=\"http://www.w3.org/1999/xhtml\" type=\"search\" "
          "placeholder=\"Search\" aria-label=\"Search\"/></foreignObject>\n",
          WIDTH - MARGIN - 252, WIDTH - MARGIN - 240);
  for (size_t i = 0; i < nr_notes; i++) {
    fprintf(out, "<text class=\"note\" x=\"%d\" y=\"%zu\">", MARGIN,
            HEADER + i * ROW + 8);
    markup_put_cut(out, notes[i], (size_t)(SPAN / COLUMN));
    fputs("</text>\n", out);
  }
}

static void put_footer(const struct graph *graph, size_t height) {
  fprintf(graph->out,
          "<text class=\"details\" x=\"%d\" y=\"%zu\"></text>\n"
          "<text class=\"matched\" x=\"%d\" y=\"%zu\" text-anchor=\"end\">"
          "</text>\n",
          MARGIN, height - 10, WIDTH - MARGIN, height - 10);
  if (!graph->flame->embedded)
    fprintf(graph->out, "<script><![CDATA[\n%s]]></script>\n", flame_script);
  fputs("</svg>\n", graph->out);
}

int flame_write(const struct profile *profile, const struct flame *flame,
                FILE *out) {
  struct graph graph = {.profile = profile, .flame = flame};
  const char *notes[MAX_NOTES];

  int status = stacks_init(&graph.stacks, profile);
  if (status == 0) {
    measure(&graph);

    size_t nr_notes = list_notes(&graph, notes);
    graph.floor = HEADER + (nr_notes + graph.rows - 1) * ROW + PADDING;
    graph.out = out;
    put_header(&graph, graph.floor + ROW + FOOTER, notes, nr_notes);
    fputs("<g class=\"boxes\">\n", out);
    draw_all(&graph);
    fputs("</g>\n", out);
    put_footer(&graph, graph.floor + ROW + FOOTER);
  }
  stacks_done(&graph.stacks);
  return status;
}
