// Uses a node as an application does, through hiredis. Takes its host and port.
#include <hiredis/hiredis.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PIPELINE_LENGTH 20000
#define VALUE_SIZE ((size_t)1 << 20)

static void expect(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong reply to %s\n", what);
        exit(EXIT_FAILURE);
    }
}

// Takes the next reply, and frees the one before.
static const redisReply *next_reply(redisContext *context, void **held, int type, const char *what)
{
    freeReplyObject(*held);
    expect(redisGetReply(context, held) == REDIS_OK, what);
    const redisReply *reply = *held;
    expect(reply->type == type, what);
    return reply;
}

int main(int argc, char **argv)
{
    expect(argc == 3, "the arguments");
    redisContext *context = redisConnect(argv[1], (int)strtol(argv[2], NULL, 10));
    expect(context != NULL && context->err == 0, "connect");
    static char value[VALUE_SIZE];
    for (size_t i = 0; i < VALUE_SIZE; i++)
        value[i] = (char)(i % 251);

    for (int i = 1; i <= PIPELINE_LENGTH; i++)
        redisAppendCommand(context, "RPUSH timeline %d", i);
    redisAppendCommand(context, "LRANGE timeline -3 -1");
    redisAppendCommand(context, "SET photo %b", value, VALUE_SIZE);
    redisAppendCommand(context, "GET photo");
    redisAppendCommand(context, "GET missing");
    redisAppendCommand(context, "GET timeline");

    void *held = NULL;
    for (int i = 1; i <= PIPELINE_LENGTH; i++)
        expect(next_reply(context, &held, REDIS_REPLY_INTEGER, "RPUSH")->integer == i, "RPUSH");
    const redisReply *reply = next_reply(context, &held, REDIS_REPLY_ARRAY, "LRANGE");
    expect(reply->elements == 3 && strtol(reply->element[2]->str, NULL, 10) == PIPELINE_LENGTH,
           "LRANGE");
    next_reply(context, &held, REDIS_REPLY_STATUS, "SET");
    reply = next_reply(context, &held, REDIS_REPLY_STRING, "GET");
    expect(reply->len == VALUE_SIZE && memcmp(reply->str, value, VALUE_SIZE) == 0, "GET");
    next_reply(context, &held, REDIS_REPLY_NIL, "GET of a missing key");
    next_reply(context, &held, REDIS_REPLY_ERROR, "GET of a list");
    freeReplyObject(held);
    redisFree(context);
    return EXIT_SUCCESS;
}
