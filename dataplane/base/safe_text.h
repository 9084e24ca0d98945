// Users' bytes as text that is safe in a terminal, a log, JSON or a metric label.
//
// The text is valid UTF-8, and no two runs of bytes give the same text. Visible characters stay,
// a backslash is doubled, and every other byte becomes \xNN, as redis-cli reads it.
#pragma once

#include "base/bytes.h"

// Room for the text of `length` bytes, and its terminator.
#define SAFE_TEXT_SIZE(length) (4 * (length) + 1)

// Returns `text`. With too little room, it holds as many whole characters and escapes as fit.
char *safe_text_write(struct bytes bytes, char *text, size_t room);
// The reverse, into strlen(text) bytes at most. A backslash that starts no escape stands as it is.
struct bytes safe_text_read(const char *text, char *bytes);
