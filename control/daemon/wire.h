// Messages on a libevent stream.
#pragma once

#include <event2/bufferevent.h>

#include "api/message.h"

bool wire_write(struct bufferevent *stream, const struct message *message, struct failure *failure);
// Takes input up to the end of one message. See message_reader_advance.
enum message_progress wire_read(struct bufferevent *stream, struct message_reader *reader,
                                struct message *message, struct failure *failure);
size_t wire_unsent(struct bufferevent *stream);
