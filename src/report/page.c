// SPDX-License-Identifier: MIT
#include "report/page.h"

#include "base/text.h"
#include "profile/draft.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#define MARKDOWN_NAME_SIZE 400 /* a pull request's comment has a limit */
#define CELL_COLUMNS 10
#define NO_BLOCK ((enum page_block)(PAGE_TABLE + 1))

const char *const page_endings[NR_PAGE_FORMS] = {"md", "html"};

static const char head[] = FLAME_PAGE_HEAD
    "<style>\n"
    "body{font:15px/1.5 system-ui,sans-serif;color:#1c1c1c;background:#fff;"
    "max-width:1200px;margin:2em auto;padding:0 1em}\n"
    "h2{margin-top:1.8em;border-bottom:1px solid #ccc}\n"
    "code{font-size:.9em;overflow-wrap:anywhere}\n"
    "table{border-collapse:collapse;margin:1em 0}\n"
    "th,td{padding:.15em .8em;text-align:right;white-space:nowrap;"
    "border-bottom:1px solid #e6e6e6;font-variant-numeric:tabular-nums}\n"
    "th:last-child,td:last-child{text-align:left;white-space:normal}\n"
    ".flame,.plot{max-width:100%;height:auto}\n"
    ".flame{display:block;margin:1em 0;outline:1px solid #e6e6e6}\n"
    ".plot text{font-size:12px;fill:#555}\n"
    "</style>\n<title>";

static const struct {
  const char *markdown, *html, *html_end;
} blocks[] = {
    [PAGE_TITLE] = {"# ", "<h1>", "</h1>\n"},
    [PAGE_SECTION] = {"\n## ", "<h2>", "</h2>\n"},
    [PAGE_HEADING] = {"\n### ", "<h3>", "</h3>\n"},
    [PAGE_TEXT] = {"\n", "<p>", "</p>\n"},
    [PAGE_ITEM] = {"\n- ", "<ul><li>", "</ul>\n"},
    [PAGE_TABLE] = {"\n", "<table>\n", "</table>\n"},
};

static void end_block(struct page *page) {
  if (page->block != NO_BLOCK) {
    fputc('\n', page->markdown);
    fputs(blocks[page->block].html_end, page->html);
  }
  page->block = NO_BLOCK;
}

void page_begin(struct page *page, enum page_block block) {
  if (block == PAGE_ITEM && page->block == PAGE_ITEM) {
    fputs("\n- ", page->markdown);
    fputs("\n<li>", page->html);
    return;
  }
  end_block(page);
  fputs(blocks[block].markdown, page->markdown);
  fputs(blocks[block].html, page->html);
  page->block = block;
}

int page_init(struct page *page, const char *name) {
  *page = (struct page){.block = NO_BLOCK};
  page->markdown =
      open_memstream(&page->text[PAGE_MARKDOWN], &page->size[PAGE_MARKDOWN]);
  page->html = open_memstream(&page->text[PAGE_HTML], &page->size[PAGE_HTML]);
  if (!page->markdown || !page->html)
    return -ENOMEM;
  fputs(head, page->html);
  markup_put(page->html, name);
  fputs("</title>\n", page->html);
  page_begin(page, PAGE_TITLE);
  return 0;
}

int page_finish(struct page *page) {
  end_block(page);
  fprintf(page->html, "<script>\n%s</script>\n</html>\n", flame_script);
  if (page->failed || fflush(page->markdown) != 0 || fflush(page->html) != 0 ||
      ferror(page->markdown) || ferror(page->html))
    return -ENOMEM;
  return 0;
}

void page_done(struct page *page) {
  if (page->markdown)
    fclose(page->markdown);
  if (page->html)
    fclose(page->html);
  free(page->text[PAGE_MARKDOWN]);
  free(page->text[PAGE_HTML]);
}

int page_save(const struct page *page, const char *prefix,
              struct error *error) {
  int status = 0;

  for (size_t form = 0; status == 0 && form < NR_PAGE_FORMS; form++) {
    char path[PATH_MAX + 1]; /* so that one that is cut is refused */

    text_format(path, sizeof(path), "%s.%s", prefix, page_endings[form]);
    status = draft_save(path, page->text[form], page->size[form], error);
  }
  return status;
}

void page_text(struct page *page, const char *format, ...) {
  char text[1024];
  va_list args;

  va_start(args, format);
  vsnprintf(text, sizeof(text), format, args);
  va_end(args);
  fputs(text, page->markdown);
  markup_put(page->html, text);
}

static void put_backticks(FILE *out, size_t count) {
  while (count-- > 0)
    fputc('`', out);
}

/* A code span, with a fence longer than any row of backticks inside. */
static void put_code(FILE *out, const char *name, bool in_table) {
  char text[MARKDOWN_NAME_SIZE];
  size_t fence = 1;

  bool cut = utf8_repair(name, text, sizeof(text)) < strlen(name);
  text_make_printable(text);
  for (const char *at = text; *at; at++)
    fence = MAX(fence, strspn(at, "`") + 1);
  put_backticks(out, fence);
  fputs(fence > 1 || !*text ? " " : "", out);
  for (const char *at = text; *at; at++) {
    /* Renderers disagree on "\\|", so a backslash keeps its distance. */
    if (in_table && *at == '|')
      fputs(at > text && at[-1] == '\\' ? " \\" : "\\", out);
    fputc(*at, out);
  }
  fputs(cut ? "…" : "", out);
  fputs(fence > 1 ? " " : "", out);
  put_backticks(out, fence);
}

void page_name(struct page *page, const char *name) {
  put_code(page->markdown, name, page->block == PAGE_TABLE);
  fputs("<code>", page->html);
  markup_put(page->html, name);
  fputs("</code>", page->html);
}

/* Padded, so that the Markdown reads well on a terminal. Returns how many. */
static size_t put_cells(struct page *page, char *cells, const char *tag) {
  size_t count = 0;

  fputs("<tr>", page->html);
  for (; cells; count++) {
    const char *cell = strsep(&cells, "|");
    int extra_bytes = 0;

    for (const char *at = cell; *at; at++)
      extra_bytes += (*at & 0xc0) == 0x80;
    fprintf(page->markdown, "| %*s ", CELL_COLUMNS + extra_bytes, cell);
    fprintf(page->html, "<%s>", tag);
    markup_put(page->html, cell);
  }
  return count;
}

void page_table(struct page *page, const char *titles) {
  const char *last = strrchr(titles, '|');
  char cells[256];

  page_begin(page, PAGE_TABLE);
  text_format(cells, sizeof(cells), "%.*s", (int)(last - titles), titles);

  size_t count = put_cells(page, cells, "th");
  fprintf(page->html, "<th>%s\n", last + 1);
  fprintf(page->markdown, "| %s |\n", last + 1);
  while (count-- > 0)
    fputs("|-----------:", page->markdown);
  fputs("|---|", page->markdown);
}

void page_row(struct page *page, const char *name, const char *format, ...) {
  char cells[256];
  va_list args;

  va_start(args, format);
  vsnprintf(cells, sizeof(cells), format, args);
  va_end(args);
  fputc('\n', page->markdown);
  put_cells(page, cells, "td");
  fputs("| ", page->markdown);
  fputs("<td>", page->html);
  page_name(page, name);
  fputs(" |", page->markdown);
  fputc('\n', page->html);
}

FILE *page_picture(struct page *page) {
  end_block(page);
  return page->html;
}

void page_flame(struct page *page, const struct profile *profile,
                struct flame flame) {
  flame.embedded = true;
  page->failed |= flame_write(profile, &flame, page_picture(page)) < 0;
}
