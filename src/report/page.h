// SPDX-License-Identifier: MIT
/*
 * One report, written as Markdown and as HTML at once. Only the HTML has the
 * pictures. Add untrusted text as a name, so that it cannot become markup.
 */
#ifndef CGPERF_REPORT_PAGE_H
#define CGPERF_REPORT_PAGE_H

#include "profile/flame.h"
#include "profile/words.h"
#include "report/sentence.h"
#include "run/alerts.h"

#define REPORT_ROWS 10 /* of a table; JSON has them all */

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

/* A section or a heading, for the list of contents. */
struct page_entry {
  char title[256], anchor[256];
  bool is_section, is_name;
};

struct page {
  FILE *markdown, *html;
  enum page_block block;
  bool failed;
  size_t rows;     /* of the latest table */
  bool stands_out; /* set it for one row, which is then bold */
  ARRAY(struct page_entry) entries;
  size_t contents_at[NR_PAGE_FORMS]; /* where the first entry begins */

  /* After page_finish(). */
  char *text[NR_PAGE_FORMS];
  size_t size[NR_PAGE_FORMS];
};

/* Begins the title. Call page_done() even if it fails. It must not move. */
int page_init(struct page *page, const char *name);

/* A long page gets a list of contents before its first section. */
int page_finish(struct page *page);
void page_done(struct page *page);

/* Writes PREFIX.md and PREFIX.html. */
int page_save(const struct page *page, const char *prefix, struct error *error);

/* Ends the block before it. */
void page_begin(struct page *page, enum page_block block);
void page_text(struct page *page, const char *format, ...) PRINTF_LIKE(2);
void page_name(struct page *page, const char *name);
void page_sentence(struct page *page, const struct sentence *sentence);

/* The title of a section may be a name. That of a heading is our own text. */
void page_section(struct page *page, const char *title, bool is_name);
void page_heading(struct page *page, const char *title);

/* Cells stand between '|'. They are numbers, and the last column has names. */
void page_table(struct page *page, const char *titles);
void page_row(struct page *page, const char *name, const char *format, ...)
    PRINTF_LIKE(3);

/* A row of a table of alerts, which it begins if need be. */
void page_alert(struct page *page, const struct alert *alert);

void page_flame(struct page *page, const struct profile *profile,
                struct flame flame);

/* The HTML, for a picture of the caller's own. */
FILE *page_picture(struct page *page);

#endif
