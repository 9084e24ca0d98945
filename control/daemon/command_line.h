// The dataplane's command line, which the daemon needs to read the config file as it does.
#pragma once

#include "api/message.h"

// From the reply to `hello`, and then the words of `more`, which may be NULL. The result is one
// block to free. Also enters the dataplane's working folder, where relative paths start.
char **command_line_adopt(const struct message *hello, char **more);
