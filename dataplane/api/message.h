// What travels on both control sockets: a JSON object, and bytes that go with it.
//
//   "SHK1" | JSON's length (u32) | attachment's length (u32) | JSON | attachment
//
// Lengths are in the machine's byte order. A request names its `op`. A reply that failed has an
// `error`.
#pragma once

#include <jansson.h>

#include "base/bytes.h"
#include "base/failure.h"

#define MESSAGE_HEADER_SIZE 12
#define MESSAGE_MAX_JSON ((size_t)16 << 20)
#define MESSAGE_MAX_ATTACHMENT ((size_t)8 << 20)

struct message {
    json_t *body;
    struct bytes attachment; // borrowed; once received, it is aligned as malloc's memory is
};

struct message_sizes {
    size_t json;
    size_t attachment;
};

// NULL unless `text` is a JSON object.
json_t *message_read_body(struct bytes text, struct failure *failure);
// The header and the JSON, for the caller to free. The attachment follows them as it is.
// NULL if the message is too large.
char *message_write_head(const struct message *message, size_t *size, struct failure *failure);

// Puts one message together from a stream. Starts zeroed.
struct message_reader {
    char header[MESSAGE_HEADER_SIZE];
    struct message_sizes sizes;
    size_t received;
    char *buffer; // the attachment, then the JSON
};

enum message_progress {
    MESSAGE_PARTIAL,
    MESSAGE_WHOLE,
    MESSAGE_INVALID,
};

// Where the stream's next bytes go, and how many at most. Never past the end of the message.
char *message_reader_space(struct message_reader *reader, size_t *room);
// Counts bytes that were put there. The caller releases a whole message's body. Its attachment
// lasts until message_reader_reset, which must come before the next message.
enum message_progress message_reader_advance(struct message_reader *reader, size_t count,
                                             struct message *message, struct failure *failure);
void message_reader_reset(struct message_reader *reader);

// Both wait, as long as the socket's timeouts allow. Receiving resets the reader first.
bool message_send(int socket, const struct message *message, struct failure *failure);
bool message_receive(int socket, struct message_reader *reader, struct message *message,
                     struct failure *failure);

// The body of a reply that failed.
json_t *message_failure(const char *text);
// Why a request failed, or NULL.
const char *message_error(const struct message *reply);
// A field of the body that is text, or "".
const char *message_text(const struct message *message, const char *field);
// Any bytes as a JSON string, by the rules of base/safe_text.h.
json_t *json_safe_text(struct bytes bytes);
