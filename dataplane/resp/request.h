// Reads requests: RESP arrays of bulk strings, and inline commands. It accepts what Redis accepts,
// and words its errors as Redis does. The input is never changed.
#pragma once

#include "base/bytes.h"

#define REQUEST_MAX_LINE ((size_t)64 << 10)
#define REQUEST_ERROR_SIZE 48
#define REQUEST_USUAL_ARGUMENTS 256

enum request_status {
    REQUEST_READY,
    REQUEST_INCOMPLETE,
    REQUEST_MALFORMED,
    REQUEST_NO_SPACE,
};

// Memory for parsed requests: argument arrays are taken from the front, and text from the back.
struct request_space {
    struct bytes *front;
    char *back;
};

struct parsed_request {
    struct bytes *argv; // these point into the input, or into the space
    uint32_t argc;      // 0 for a blank line or an empty array
    size_t length;      // of the input that it took
};

static inline size_t request_space_left(const struct request_space *space)
{
    return space->back - (const char *)space->front;
}

// A quick first try at request_parse, for a trusted client. False, with no space taken, unless the
// request is a whole array of up to REQUEST_USUAL_ARGUMENTS, each under 10,000 bytes.
bool request_parse_usual(struct bytes input, struct request_space *space,
                         struct parsed_request *request);

// Parses the request at the start of `input`, which is not empty. Takes space only when ready.
// Until a client is `trusted`, it may send only a few short arguments.
enum request_status request_parse(struct bytes input, bool trusted, struct request_space *space,
                                  struct parsed_request *request, char error[REQUEST_ERROR_SIZE]);

// Finds the end of a request that comes in pieces, reading each byte once at most, so that it can
// be gathered and parsed. Starts zeroed.
struct request_scanner {
    size_t scanned;
    uint32_t to_skip;     // of the current argument
    uint32_t argc;        // that the request has, or at most may have
    uint32_t args_left;   // whose header is still to come
    uint32_t line_length; // so far
    bool is_inline;
    bool line_has_ended; // its CR has come, and its LF not yet
    char line[22];
};

// Takes the next piece, up to the end of the request. Never returns REQUEST_NO_SPACE.
enum request_status request_scan(struct request_scanner *scanner, struct bytes piece, bool trusted,
                                 char error[REQUEST_ERROR_SIZE]);

// The space that it takes to gather and parse the request, from what is known of it so far.
static inline size_t request_scanned_space(const struct request_scanner *scanner)
{
    return scanner->scanned * (scanner->is_inline ? 2 : 1) + scanner->to_skip +
           (size_t)scanner->argc * sizeof(struct bytes);
}
