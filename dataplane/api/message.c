#include "api/message.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "api/json_field.h"
#include "base/safe_text.h"

static const char magic[4] = {'S', 'H', 'K', '1'};

static bool sizes_check(struct message_sizes sizes, struct failure *failure)
{
    if (sizes.json == 0 || sizes.json > MESSAGE_MAX_JSON)
        return fail_with(failure, "a message's JSON must be 1 to %zu bytes long", MESSAGE_MAX_JSON);
    return sizes.attachment <= MESSAGE_MAX_ATTACHMENT ||
           fail_with(failure, "a message's attachment is over %zu bytes", MESSAGE_MAX_ATTACHMENT);
}

static bool message_read_header(const char header[MESSAGE_HEADER_SIZE], struct message_sizes *sizes,
                                struct failure *failure)
{
    if (memcmp(header, magic, sizeof(magic)) != 0)
        return fail_with(failure, "the peer does not speak this release's control protocol");
    *sizes = (struct message_sizes){load_u32(header + 4), load_u32(header + 8)};
    return sizes_check(*sizes, failure);
}

json_t *message_read_body(struct bytes text, struct failure *failure)
{
    json_t *body = json_loadb(text.data, text.length, 0, NULL);
    if (json_is_object(body))
        return body;
    json_decref(body);
    fail_with(failure, "the message is not a JSON object");
    return NULL;
}

char *message_write_head(const struct message *message, size_t *size, struct failure *failure)
{
    char *json = json_dumps(message->body, JSON_COMPACT);
    struct message_sizes sizes = {json ? strlen(json) : 0, message->attachment.length};
    if (!sizes_check(sizes, failure)) {
        free(json);
        return NULL;
    }
    *size = MESSAGE_HEADER_SIZE + sizes.json;
    char *head = realloc(json, *size);
    CHECK(head != NULL);
    memmove(head + MESSAGE_HEADER_SIZE, head, sizes.json);
    memcpy(head, magic, sizeof(magic));
    store_u32(head + 4, (uint32_t)sizes.json);
    store_u32(head + 8, (uint32_t)sizes.attachment);
    return head;
}

char *message_reader_space(struct message_reader *reader, size_t *room)
{
    if (reader->received < MESSAGE_HEADER_SIZE) {
        *room = MESSAGE_HEADER_SIZE - reader->received;
        return reader->header + reader->received;
    }
    struct message_sizes sizes = reader->sizes;
    if (reader->buffer == NULL)
        reader->buffer = malloc(sizes.json + sizes.attachment);
    CHECK(reader->buffer != NULL);
    size_t at = reader->received - MESSAGE_HEADER_SIZE;
    *room = at < sizes.json ? sizes.json - at : sizes.json + sizes.attachment - at;
    return reader->buffer + (at < sizes.json ? sizes.attachment + at : at - sizes.json);
}

enum message_progress message_reader_advance(struct message_reader *reader, size_t count,
                                             struct message *message, struct failure *failure)
{
    reader->received += count;
    if (reader->received == MESSAGE_HEADER_SIZE &&
        !message_read_header(reader->header, &reader->sizes, failure))
        return MESSAGE_INVALID;
    struct message_sizes sizes = reader->sizes;
    if (reader->received < MESSAGE_HEADER_SIZE + sizes.json + sizes.attachment)
        return MESSAGE_PARTIAL;
    message->attachment = (struct bytes){reader->buffer, sizes.attachment};
    message->body =
        message_read_body((struct bytes){reader->buffer + sizes.attachment, sizes.json}, failure);
    return message->body != NULL ? MESSAGE_WHOLE : MESSAGE_INVALID;
}

void message_reader_reset(struct message_reader *reader)
{
    free(reader->buffer);
    memset(reader, 0, sizeof(*reader));
}

static bool fail_on_socket(int error, struct failure *failure)
{
    return fail_with(failure, "%s", error == EAGAIN ? "no answer came in time" : strerror(error));
}

static bool send_all(int socket, struct bytes bytes, struct failure *failure)
{
    while (bytes.length > 0) {
        ssize_t sent = send(socket, bytes.data, bytes.length, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR)
            continue;
        if (sent < 0)
            return fail_on_socket(errno, failure);
        bytes = bytes_after(bytes, (size_t)sent);
    }
    return true;
}

bool message_send(int socket, const struct message *message, struct failure *failure)
{
    size_t size;
    char *head = message_write_head(message, &size, failure);
    bool is_sent = head != NULL && send_all(socket, (struct bytes){head, size}, failure) &&
                   send_all(socket, message->attachment, failure);
    free(head);
    return is_sent;
}

bool message_receive(int socket, struct message_reader *reader, struct message *message,
                     struct failure *failure)
{
    message_reader_reset(reader);
    enum message_progress progress = MESSAGE_PARTIAL;
    while (progress == MESSAGE_PARTIAL) {
        size_t room;
        char *space = message_reader_space(reader, &room);
        ssize_t count = recv(socket, space, room, 0);
        // On a socket with a timeout, Ctrl-Z is enough to interrupt the call.
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return fail_on_socket(count == 0 ? ECONNRESET : errno, failure);
        progress = message_reader_advance(reader, (size_t)count, message, failure);
    }
    return progress == MESSAGE_WHOLE;
}

json_t *message_failure(const char *text)
{
    // The text may quote a file's name, in any encoding, or be cut within a character.
    json_t *error = json_string(text);
    return json_pack("{s:o}", "error", error ? error : json_safe_text(bytes_of_text(text)));
}

const char *message_error(const struct message *reply)
{
    return json_string_value(json_object_get(reply->body, "error"));
}

const char *message_text(const struct message *message, const char *field)
{
    return field_text(message->body, field);
}

json_t *json_safe_text(struct bytes bytes)
{
    char *text = malloc(SAFE_TEXT_SIZE(bytes.length));
    CHECK(text != NULL);
    json_t *string = json_string(safe_text_write(bytes, text, SAFE_TEXT_SIZE(bytes.length)));
    free(text);
    return string;
}
