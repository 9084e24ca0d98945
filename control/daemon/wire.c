#include "control/daemon/wire.h"

#include <event2/buffer.h>
#include <stdlib.h>

bool wire_write(struct bufferevent *stream, const struct message *message, struct failure *failure)
{
    size_t size;
    char *head = message_write_head(message, &size, failure);
    if (head == NULL)
        return false;
    CHECK(bufferevent_write(stream, head, size) == 0);
    free(head);
    if (message->attachment.length > 0)
        CHECK(bufferevent_write(stream, message->attachment.data, message->attachment.length) == 0);
    return true;
}

enum message_progress wire_read(struct bufferevent *stream, struct message_reader *reader,
                                struct message *message, struct failure *failure)
{
    enum message_progress progress = MESSAGE_PARTIAL;
    while (progress == MESSAGE_PARTIAL && evbuffer_get_length(bufferevent_get_input(stream)) > 0) {
        size_t room;
        char *space = message_reader_space(reader, &room);
        progress =
            message_reader_advance(reader, bufferevent_read(stream, space, room), message, failure);
    }
    return progress;
}

size_t wire_unsent(struct bufferevent *stream)
{
    return evbuffer_get_length(bufferevent_get_output(stream));
}
