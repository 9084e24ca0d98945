// What shrikectl top shows. It fits itself to the terminal, which ncurses must have opened.
#pragma once

#include <jansson.h>

// Each is a list in a report.
enum top_ranking {
    TOP_BY_REQUESTS,
    TOP_BY_BYTES,
    TOP_BY_SIZE,
};

// `trouble` is NULL, or says why the report is old.
void top_screen_draw(const json_t *report, enum top_ranking ranking, const char *trouble);
