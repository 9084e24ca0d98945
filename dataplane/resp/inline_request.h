// Inline commands: words on one line, with the quoting of redis-cli.
#pragma once

#include "resp/request.h"

// `line` excludes its LF. REQUEST_MALFORMED means unbalanced quotes.
enum request_status inline_request_split(struct bytes line, struct request_space *space,
                                         struct parsed_request *request);
