/* Finds a table's separator, header and keys from its first rows. */
#include "client/cli/formats/table_layout.h"

#include "client/cli/formats/table_by.h"
#include "client/cli/formats/text_line.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <inttypes.h>
#include <stdlib.h>

enum { SAMPLE_ROWS = 200 };

/* The text that has not been put above the rows. */
typedef struct layout {
    span rest;
    bool is_end;
    const table_hints *hints;
    table *t;
    table_guesses *guesses;
} layout;

static void find_line_ending(span head, table *t) {
    span_take_until(&head, "\r\n");
    bool has_return = span_take_while(&head, "\r").size;
    t->ending = !has_return ? "\n" : span_accept(&head, "\n") ? "\r\n" : "\r";
    t->dialect.line_end = t->ending[strlen(t->ending) - 1];
}

static void keep_on_top(layout *l, table_row row) {
    span_take(&l->rest, row.bytes.size);
    l->t->top_lines += row.lines;
}

static bool peek_line(const layout *l, table_row *line) {
    row_reader reader;
    row_reader_init(&reader, (dialect){.line_end = l->t->dialect.line_end}, NULL, NULL);
    span rest = l->rest;
    bool found = row_read(&reader, &rest, l->is_end, line);
    row_reader_fini(&reader);
    return found;
}

static rankd_status refuse_long_top(rankd_error *error) {
    return rk_invalid(error, "its first row does not end within its first MiB; check --skip, and "
                             "close any quote or give --no-quotes");
}

static rankd_status skip_lines(layout *l, uint64_t count, rankd_error *error) {
    for (table_row line; count && (l->rest.size || !l->is_end); count--) {
        if (!peek_line(l, &line))
            return refuse_long_top(error);
        keep_on_top(l, line);
    }
    return RANKD_OK;
}

/* Passes Excel's line "sep=;", and blank lines unless they are known to be rows. */
static void skip_preamble(layout *l) {
    for (table_row line; peek_line(l, &line); keep_on_top(l, line)) {
        span text = span_trim_end(line.bytes, "\r\n");
        if (span_accept(&text, "sep=") && text.size == 1 && text.at[0] != '"') {
            if (!l->hints->separator)
                l->t->dialect.separator = text.at[0];
        } else if (!row_is_blank(line) || l->hints->header == HEADER_ABSENT) {
            break;
        }
    }
}

/* How well a separator fits: the rows that it cuts into as many cells as the row before. */
static size_t score_separator(const layout *l, char separator) {
    dialect how = l->t->dialect;
    how.separator = separator;
    row_reader reader;
    row_reader_init(&reader, how, NULL, NULL);
    span rest = l->rest;
    size_t rows = 0, score = 0, before = 0;
    bool cuts_first = false;
    for (table_row row; rows < SAMPLE_ROWS && row_read(&reader, &rest, l->is_end, &row);) {
        if (row_is_blank(row))
            continue;
        cuts_first |= !rows && row.cells > 1;
        score += row.cells > 1 && !row.flaw && (!rows || row.cells == before);
        before = row.cells;
        rows++;
    }
    row_reader_fini(&reader);
    return cuts_first || 2 * score >= rows ? score : 0;
}

/* Commas also occur within numbers and sentences, so tabs and semicolons win a tie. */
static void find_separator(layout *l) {
    bool commas_are_decimal = l->hints->style.decimal == DECIMAL_COMMA;
    char best = commas_are_decimal ? ';' : ',', rival = 0;
    size_t best_score = 0;
    for (const char *next = "\t;,|"; *next; next++) {
        size_t score = score_separator(l, *next);
        /* Unless they are in quotes, decimal commas cannot be told from separators. */
        if (*next == ',' && commas_are_decimal && !memchr(l->rest.at, '"', l->rest.size))
            continue;
        if (score > best_score) {
            best = *next;
            best_score = score;
            rival = 0;
        } else if (score && score == best_score) {
            rival = *next;
        }
    }
    l->t->dialect.separator = best;
    if (rival)
        snprintf(l->guesses->separator, sizeof l->guesses->separator,
                 "cut the rows at '%s', though '%c' fits too; --separator chooses",
                 best == '\t' ? "tab" : (char[]){best, 0}, rival);
}

/* What the first rows hold. */
typedef struct sample {
    const cell_style *style;
    table_row first;
    buffer text;  /* the first row's cells, one after another */
    span *cells;  /* one for each column */
    int *figures; /* for each column, the later cells that are figures, less those that are words */
    size_t filled, first_filled; /* cells that are not empty, in this row and in the first */
    bool fills_later_columns;    /* and so it is not one column with separators after it */
    size_t usual_cells;          /* of most rows */
    uint64_t title_lines;        /* before the first row that has several cells filled, or 0 */
} sample;

/* A number, a date or a time, which a header seldom has. */
static bool is_figure(const cell_style *style, span cell) {
    cell_kind kind = cell_classify(style, cell);
    cell = cell_trim(cell);
    if (kind == CELL_WORDS)
        return span_take_digits(&cell).size && span_take_while(&cell, "-:/.").size &&
               span_take_digits(&cell).size;
    return kind == CELL_NUMBER || kind == CELL_FORMATTED || kind == CELL_DATE;
}

static bool is_name(const cell_style *style, span cell) {
    return cell_classify(style, cell) == CELL_WORDS && !is_figure(style, cell);
}

static void keep_first_cell(void *context, size_t column, span cell) {
    sample *s = context;
    s->cells[column] = (span){s->text.data + s->text.size, cell.size};
    buffer_append(&s->text, cell.at, cell.size);
    s->first_filled += cell_trim(cell).size > 0;
    s->fills_later_columns |= column && cell_trim(cell).size;
}

static void count_later_cell(void *context, size_t column, span cell) {
    sample *s = context;
    s->filled += cell_trim(cell).size > 0;
    if (column >= s->first.cells)
        return;
    s->fills_later_columns |= column && cell_trim(cell).size;
    s->figures[column] += is_figure(s->style, cell) - is_name(s->style, cell);
}

static void sample_later_rows(sample *s, row_reader *reader, span rest, bool is_end) {
    uint64_t lines = s->first.lines;
    size_t lead = 0; /* as in Boyer and Moore's majority vote */
    table_row row;
    reader->visit = count_later_cell;
    for (size_t i = 0; i < SAMPLE_ROWS && row_read(reader, &rest, is_end, &row); i++) {
        if (s->filled > 1 && !s->title_lines)
            s->title_lines = lines;
        if (s->filled && !lead)
            s->usual_cells = row.cells;
        if (s->filled)
            lead = row.cells == s->usual_cells ? lead + 1 : lead - 1;
        lines += row.lines;
        s->filled = 0;
    }
}

static rankd_status take_sample(const layout *l, row_reader *reader, sample *s,
                                rankd_error *error) {
    span rest = l->rest;
    uint64_t line = l->t->top_lines + 1;
    for (;; line++) {
        if (!row_read(reader, &rest, l->is_end, &s->first))
            return l->is_end ? RANKD_OK : refuse_long_top(error);
        if (!row_is_blank(s->first))
            break;
    }
    if (s->first.flaw)
        return rk_invalid(error, "line %" PRIu64 " %s", line, s->first.flaw);
    s->cells = calloc(s->first.cells, sizeof *s->cells);
    s->figures = calloc(s->first.cells, sizeof *s->figures);
    if (!s->cells || !s->figures || !buffer_reserve(&s->text, s->first.bytes.size))
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for its header");
    reader->visit = keep_first_cell;
    row_read(reader, &(span){s->first.bytes.at, s->first.bytes.size}, true, &s->first);
    sample_later_rows(s, reader, rest, l->is_end);
    return RANKD_OK;
}

/* A title has fewer cells than the rows, or a spreadsheet has padded it with empty ones. */
static rankd_status check_first_row(const layout *l, const sample *s, rankd_error *error) {
    const table *t = l->t;
    span text = span_trim_end(s->first.bytes, "\r\n");
    bool has_two = t->dialect.separator == ',' && s->usual_cells == 2;
    bool is_padded = s->first_filled <= 1 && s->title_lines && !l->hints->header &&
                     (s->first_filled ? is_name(s->style, s->cells[0]) : t->columns > 1);
    if (is_padded || (t->columns < s->usual_cells && s->title_lines))
        return rk_invalid(error,
                          "line %" PRIu64
                          ", \"%.*s\", fills %zu of %zu columns; if it is a title, give --skip "
                          "%" PRIu64 "%s",
                          t->top_lines + 1, TABLE_QUOTED(text), s->first_filled, s->usual_cells,
                          t->top_lines + s->title_lines,
                          t->columns == s->usual_cells ? ", and otherwise --header or --no-header"
                          : has_two ? ", and if the rows have decimal commas, --decimal comma"
                                    : ", and otherwise name every column, or give --separator");
    if (has_two && !l->hints->by && !l->hints->separator &&
        cell_classify(s->style, text) == CELL_FORMATTED)
        return rk_invalid(error,
                          "line %" PRIu64 ", \"%.*s\", could be one number or two; give --decimal "
                          "comma, --by or --separator ,",
                          t->top_lines + 1, TABLE_QUOTED(text));
    return RANKD_OK;
}

static rankd_status find_header_and_keys(layout *l, const sample *s, rankd_error *error) {
    table *t = l->t;
    size_t names = 0, figures = 0, names_over_figures = 0;
    for (size_t i = 0; i < t->columns; i++) {
        names += is_name(s->style, s->cells[i]);
        figures += is_figure(s->style, s->cells[i]);
        names_over_figures += is_name(s->style, s->cells[i]) && s->figures[i] > 0;
    }
    text_header given = l->hints->header;
    bool guess = names_over_figures || (names && !figures);
    first_row first = {s->cells, given ? given == HEADER_PRESENT : guess, given == HEADER_ABSENT};
    if (l->hints->by && table_by_parse(l->hints->by, &first, t, error))
        return RANKD_INVALID_ARGUMENT;
    if (!l->hints->by && !s->fills_later_columns)
        t->keys[t->key_count++] = (table_key){.is_guessed = true, .name = "1"};
    else if (!l->hints->by && s->figures[0] > 0)
        snprintf(l->guesses->order, sizeof l->guesses->order,
                 "ordered whole rows as text, so 10 comes before 9; --by orders by columns");

    /* pandas numbers unnamed columns from 0, and gives its index no name. */
    bool may_be_pandas = !s->cells[0].size || span_is(s->cells[0], "0");
    bool is_sure = given || (figures ? !names && !may_be_pandas : names_over_figures);
    for (uint32_t i = 0; i < t->key_count; i++) {
        span cell = cell_trim(s->cells[t->keys[i].column]);
        is_sure |= first.is_header && span_is(cell, t->keys[i].name);
    }
    if (!is_sure)
        snprintf(l->guesses->header, sizeof l->guesses->header,
                 "took line %" PRIu64 " as %s; give %s if it is %s", t->top_lines + 1,
                 first.is_header ? "the header" : "a row",
                 first.is_header ? "--no-header" : "--header",
                 first.is_header ? "a row" : "the header");
    if (first.is_header) {
        t->header_line = t->top_lines + 1;
        keep_on_top(l, s->first);
    }
    return RANKD_OK;
}

static rankd_status find_columns(layout *l, rankd_error *error) {
    table *t = l->t;
    skip_preamble(l);
    if (!t->dialect.separator)
        find_separator(l);
    sample s = {.style = &t->style};
    row_reader reader;
    row_reader_init(&reader, t->dialect, NULL, &s);
    rankd_status status = take_sample(l, &reader, &s, error);
    t->columns = s.first.cells;
    if (!status && s.cells && !(status = check_first_row(l, &s, error)))
        status = find_header_and_keys(l, &s, error);
    row_reader_fini(&reader);
    buffer_fini(&s.text);
    free(s.cells);
    free(s.figures);
    return status;
}

static rankd_status find_top(layout *l, rankd_error *error) {
    const table_hints *hints = l->hints;
    if (hints->is_lines)
        return skip_lines(l, rk_add(hints->skip_lines, hints->header == HEADER_PRESENT), error);
    /* UTF-16 has a zero byte on one side of each line break. */
    size_t line_bytes = span_take_until(&(span){l->rest.at, l->rest.size}, "\n").size;
    if (memchr(l->rest.at, '\0', rk_min(l->rest.size, line_bytes + 2)))
        return rk_invalid(error, "it has zero bytes, so it is UTF-16 or not text; convert it, as "
                                 "with iconv -f UTF-16 -t UTF-8");
    span_accept(&l->rest, TEXT_BYTE_ORDER_MARK);
    find_line_ending(l->rest, l->t);
    l->t->dialect.separator = hints->separator;
    return skip_lines(l, hints->skip_lines, error) ? RANKD_INVALID_ARGUMENT
                                                   : find_columns(l, error);
}

rankd_status table_find_layout(span head, bool is_end, const table_hints *hints, table *t,
                               table_guesses *guesses, rankd_error *error) {
    *t = (table){.dialect = {.line_end = '\n', .no_quotes = hints->no_quotes},
                 .style = hints->style,
                 .ending = "\n"};
    *guesses = (table_guesses){0};
    layout l = {head, is_end, hints, t, guesses};
    rankd_status status = find_top(&l, error);
    t->top_bytes = head.size - l.rest.size;
    if (!t->key_count)
        t->keys[t->key_count++] = (table_key){.type = KEY_ROW};
    return status;
}

bool table_is_words(span head, text_header header) {
    enum { WORDS_PER_NUMBER = 10 };
    size_t words = 0, numbers = 0;
    for (uint64_t line = 1; head.size && words + numbers < SAMPLE_ROWS; line++) {
        text_line next = text_line_split(span_take_until(&head, "\r\n"), line);
        span_take_while(&head, "\r\n");
        if (next.kind != LINE_VALUE)
            continue;
        cell_kind kind = cell_classify(&(cell_style){0}, next.value);
        words += kind == CELL_WORDS || kind == CELL_DATE;
        numbers += kind == CELL_NUMBER || kind == CELL_SPECIAL || kind == CELL_FORMATTED;
    }
    return words > WORDS_PER_NUMBER * numbers + (header == HEADER_PRESENT);
}
