// The connections on which a core gets other nodes' logs. These run on that core, and hold no store
// before or after.
#pragma once

#include "replica/shard.h"

struct intake {
    struct shard *shard; // NULL if the intake is unused
    struct stream *stream;
    TAILQ_ENTRY(intake) queue;
    bool is_busy; // in the shard's queue
    bool is_paused;
    bool is_in_doubt; // it must not acknowledge more until it has answered a PING
    bool must_ask;    // for that PING
    bool has_ping;
    bool ping_is_older_than_clock;
    uint64_t incarnation;
    uint64_t heard_ns;

    struct channel *channel; // NULL before HELLO
    uint64_t session;
    uint64_t received; // the offset in the log at which `records` ends
    uint64_t acknowledged;
    struct frame_reader reader;
    struct byte_queue records;
    struct byte_queue message; // the frame that is coming
    struct byte_queue ping;
};

void intakes_init(struct shard *shard);
// Takes over the connection of a node that has joined, or closes it if there is no room.
void intake_adopt(struct shard *shard, struct client *client, uint64_t incarnation);
// Applies a slice of each log, and answers. True if it applied anything.
bool intakes_poll(struct shard *shard);
// Closes those that have long been silent, or all.
void intakes_close(struct shard *shard, bool all);
