// SPDX-License-Identifier: MIT
/*
 * One report, written as Markdown and as HTML at once. Only the HTML has the
 * pictures. What came from outside goes in as a name, and so stays text.
 */
#ifndef CGPERF_REPORT_PAGE_H
#define CGPERF_REPORT_PAGE_H

#include "profile/flame.h"
#include "profile/words.h"

enum page_form { PAGE_MARKDOWN, PAGE_HTML, NR_PAGE_FORMS };

/* "md" and "html". */
extern const char *const page_endings[NR_PAGE_FORMS];
enum page_block {
  PAGE_TITLE,
  PAGE_SECTION,
  PAGE_HEADING,
  PAGE_TEXT,
  PAGE_ITEM,
  PAGE_TABLE
};

struct page {
  FILE *markdown, *html;
  enum page_block block;
  bool failed;

  /* After page_finish(). */
  char *text[NR_PAGE_FORMS];
  size_t size[NR_PAGE_FORMS];
};

/* Begins the title. Call page_done() even if it fails. It must not move. */
int page_init(struct page *page, const char *name);
int page_finish(struct page *page);
void page_done(struct page *page);

/* Writes PREFIX.md and PREFIX.html. */
int page_save(const struct page *page, const char *prefix, struct error *error);

/* Ends the block before it. */
void page_begin(struct page *page, enum page_block block);
void page_text(struct page *page, const char *format, ...) PRINTF_LIKE(2);
void page_name(struct page *page, const char *name);

/* Cells stand between '|'. They are numbers, and the last column has names. */
void page_table(struct page *page, const char *titles);
void page_row(struct page *page, const char *name, const char *format, ...)
    PRINTF_LIKE(3);

void page_flame(struct page *page, const struct profile *profile,
                struct flame flame);

/* The HTML, for a picture of the caller's own. */
FILE *page_picture(struct page *page);

#endif
