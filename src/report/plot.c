// SPDX-License-Identifier: MIT
#include "report/plot.h"

#include "base/clock.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

#define WIDTH 396
#define HEIGHT 170
#define LEFT 66
#define RIGHT (WIDTH - 12)
#define TOP 30
#define BOTTOM (HEIGHT - 24)

struct point {
  double at, value; /* NaN breaks the line */
};

struct plot {
  const char *title, *unit;
  ARRAY(struct point) lines[NR_SIDES];
  size_t nr_lines, nr_points;
  double end, top;
};

static void add(struct page *page, struct plot *plot, size_t line, double at,
                double value) {
  page->failed |= array_push(&plot->lines[line], (struct point){at, value}) < 0;
  plot->nr_points += isfinite(value) != 0;
  plot->end = fmax(plot->end, at);
  if (isfinite(value))
    plot->top = fmax(plot->top, value);
}

/* To one digit, in the unit in which it will be shown. */
static double round_up(double value, const char *unit) {
  double base = 1;

  if (value <= 0)
    return 1;
  while (strcmp(unit, "bytes") == 0 && value > 1000 * base)
    base *= 1024;
  base *= pow(10, floor(log10(value / base)));
  return base * ceil(value / base);
}

static void draw_line(FILE *out, const struct plot *plot, size_t line) {
  bool before = line + 1 < plot->nr_lines, broken = true;
  const char *colour = before ? "#8c8c8c" : "#0b62c4";

  fprintf(out,
          "<path fill=\"none\" stroke=\"%s\" stroke-width=\"2\" "
          "stroke-linecap=\"round\" stroke-linejoin=\"round\" d=\"",
          colour);
  ARRAY_FOREACH (point, &plot->lines[line]) {
    if (isfinite(point->value))
      fprintf(out, "%c%.1f %.1f%s", broken ? 'M' : 'L',
              LEFT + (RIGHT - LEFT) * point->at / plot->end,
              BOTTOM - (BOTTOM - TOP) * fmax(point->value, 0) / plot->top,
              broken ? "h0" : "");
    broken = !isfinite(point->value);
  }
  fputs("\"/>", out);
  if (plot->nr_lines > 1)
    fprintf(out, "<text x=\"%d\" y=\"%d\" style=\"fill:%s\">— %s</text>",
            before ? WIDTH / 2 - 45 : WIDTH / 2 + 30, HEIGHT - 8, colour,
            before ? "before" : "after");
}

static void draw(FILE *out, struct plot *plot) {
  plot->top = round_up(plot->top, plot->unit);
  fprintf(out,
          "<svg class=\"plot\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d "
          "%d\"><text x=\"%d\" y=\"18\" font-weight=\"bold\">",
          WIDTH, HEIGHT, WIDTH, HEIGHT, LEFT);
  markup_put(out, plot->title);
  fputs("</text>", out);
  for (int step = 0; step <= 2; step++) {
    int y = BOTTOM - step * (BOTTOM - TOP) / 2;

    fprintf(out,
            "<path d=\"M%d %dH%d\" stroke=\"#ddd\"/>"
            "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>",
            LEFT, y, RIGHT, LEFT - 6, y + 4,
            amount_of(plot->top * step / 2, plot->unit).text);
  }
  fprintf(out,
          "<text x=\"%d\" y=\"%d\">0</text>"
          "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>",
          LEFT, HEIGHT - 8, RIGHT, HEIGHT - 8,
          amount_of(plot->end * NS_PER_SECOND, "nanoseconds").text);
  for (size_t line = 0; line < plot->nr_lines; line++)
    draw_line(out, plot, line);
  fputs("</svg>\n", out);
}

static void finish(struct page *page, struct plot *plot) {
  if (plot->nr_points > plot->nr_lines && plot->end > 0)
    draw(page_picture(page), plot);
  for (size_t line = 0; line < plot->nr_lines; line++)
    free(plot->lines[line].items);
}

void plot_tracks(struct page *page, const struct track *const *tracks,
                 size_t count) {
  bool sampled = tracks[0]->summary != NULL;
  char title[128];
  struct plot plot = {
      .title = title, .unit = tracks[0]->unit, .nr_lines = count};

  text_format(title, sizeof(title), "%s%s", track_title(tracks[0]),
              sampled ? " a second" : "");
  for (size_t line = 0; line < count; line++)
    ARRAY_FOREACH (window, &tracks[line]->windows)
      if (window == tracks[line]->windows.items ||
          window->seconds >= MIN_SPAN_SHARE * window[-1].seconds)
        add(page, &plot, line, window->at,
            sampled ? window->total / window->seconds : window->total);
  finish(page, &plot);
}

void plot_counter(struct page *page, const readings_t *const *readings,
                  size_t count, size_t counter) {
  struct plot plot = {.title = counters[counter].title,
                      .unit = counters[counter].unit,
                      .nr_lines = count};

  for (size_t line = 0; line < count; line++)
    ARRAY_FOREACH (reading, readings[line])
      add(page, &plot, line, reading->at, reading->values[counter]);
  finish(page, &plot);
}
