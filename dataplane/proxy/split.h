// Turns a request into the jobs that nodes get.
#pragma once

#include "proxy/job.h"

// A request that has keys, which are `keys`.
struct keyed_request {
    const struct bytes *argv;
    size_t argc;
    size_t size; // as a RESP array, at most
    struct key_layout keys;
    bool is_divisible;
};

// Where a request's keys are.
struct spread {
    uint16_t slot;   // SLOT_MANY if in several
    uint16_t member; // that has them all, unless `is_split`
    bool is_split;
    size_t most_jobs;  // that splitting takes
    size_t most_bytes; // that are kept
};

// SLOT_MANY if they do not share one.
uint16_t slot_of_keys(const struct bytes *argv, const struct key_layout *keys);

// False if the request would be refused whole by a node, while some of its parts would not.
bool split_is_sound(enum form form, bool writes, const struct keyed_request *request);
struct spread split_measure(const struct proxy_core *self, const struct keyed_request *request);
// Gives a waiting job its request, or its parts. The spread's jobs and bytes are there to take.
void split_request(struct proxy_core *self, struct job *job, const struct keyed_request *request,
                   const struct spread *spread);

// Routes a waiting job of SLOT_MANY by the present layout. False, with no change, if memory is
// short. Only between rounds.
bool split_again(struct proxy_core *self, struct job *job);
// Takes back the parts of a job that covers the cluster, so that it starts over. None is in flight.
void split_withdraw(struct proxy_core *self, struct job *job);

static inline void job_keep_request(struct job *job, const struct bytes *argv, size_t argc)
{
    struct reply writer;
    kept_open(job->caller, &writer);
    reply_array(&writer, argc);
    write_arguments(&writer, argv, argc);
    job->request = kept_close(&writer);
}
