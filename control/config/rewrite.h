// Replaces a config file as one step. It keeps its owner, group, mode and access list, and a link
// to it stays a link.
#pragma once

#include "base/bytes.h"
#include "base/failure.h"

// Gets the file's text, from malloc, and may replace it.
typedef bool config_editor(void *context, struct bytes *text, struct failure *failure);

// Holds a lock on the file meanwhile. If `edit` fails, or a program that takes no lock saves the
// file first, nothing is written. With `adds_secret`, the mode loses what it gave to everybody.
bool config_file_rewrite(const char *path, bool adds_secret, config_editor *edit, void *context,
                         struct failure *failure);
