// The config file as lines, each with its place in the text, for those who read it or edit it.
#pragma once

#include <stdio.h>

#include "base/bytes.h"
#include "base/failure.h"

#define CONFIG_MAX_SIZE ((size_t)4 << 20)

enum config_line_kind {
    CONFIG_BLANK,
    CONFIG_COMMENT,
    CONFIG_HEADING,
    CONFIG_PAIR,
};

struct config_line {
    enum config_line_kind kind;
    unsigned number;
    struct bytes whole;  // with its ending
    struct bytes ending; // empty on a last line that has none
    const char *section; // "" before the first heading
    const char *tenant;  // NULL outside [tenant NAME]

    const char *name;
    const char *value;    // without quotes
    struct bytes written; // the value where it stands, with its quotes
};

typedef bool config_visitor(void *context, const struct config_line *line, struct failure *failure);

// Stops at a line that is malformed or that `visit` refuses, and fails with "PATH:LINE: cause".
bool config_text_scan(struct bytes text, const char *path, config_visitor *visit, void *context,
                      struct failure *failure);

// Reads a text file of under `limit` bytes. The caller frees text->data, unless this fails.
bool text_file_read(const char *path, size_t limit, struct bytes *text, struct failure *failure);
bool text_stream_read(FILE *file, const char *path, size_t limit, struct bytes *text,
                      struct failure *failure);
// Takes the next line off `text`. It ends at LF, CRLF or CR.
struct bytes text_take_line(struct bytes *text);
struct bytes text_skip_mark(struct bytes text);
struct bytes text_trim(struct bytes text);
