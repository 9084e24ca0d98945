#include "proxy/split.h"

#include <sys/param.h>

#include "insight/tail.h"
#include "peer/words.h"

#define EXPECT_SIZE 64

static struct bytes key_at(const struct keyed_request *request, size_t index)
{
    return request->argv[key_layout_position(&request->keys, index)];
}

// The arguments that belong to each key, itself included.
static size_t key_step(const struct keyed_request *request)
{
    return MAX(request->keys.spec.step, 1);
}

static size_t keys_start(const struct keyed_request *request)
{
    return key_layout_position(&request->keys, 0);
}

static size_t keys_end(const struct keyed_request *request)
{
    return keys_start(request) + request->keys.count * key_step(request);
}

uint16_t slot_of_keys(const struct bytes *argv, const struct key_layout *keys)
{
    unsigned slot = slot_of_key(argv[key_layout_position(keys, 0)]);
    for (size_t i = 1; i < keys->count; i++) {
        if (slot_of_key(argv[key_layout_position(keys, i)]) != slot)
            return SLOT_MANY;
    }
    return slot;
}

bool split_is_sound(enum form form, bool writes, const struct keyed_request *request)
{
    if (keys_end(request) + (form == FORM_LMERGE) > request->argc)
        return false;
    for (size_t i = 0; writes && request->size > ENTRY_MAX_KEY && i < request->keys.count; i++) {
        if (key_at(request, i).length > ENTRY_MAX_KEY)
            return false;
    }
    return true;
}

// Of the arguments that every part repeats.
static size_t repeated_size(const struct keyed_request *request)
{
    size_t size = 2 * REPLY_NUMBER_ROOM;
    for (size_t i = 0; i < keys_start(request); i++)
        size += request->argv[i].length + ARGUMENT_OVERHEAD;
    for (size_t i = keys_end(request); i < request->argc; i++)
        size += request->argv[i].length + ARGUMENT_OVERHEAD;
    return size;
}

struct spread split_measure(const struct proxy_core *self, const struct keyed_request *request)
{
    size_t count = request->keys.count;
    struct spread spread = {.slot = slot_of_key(key_at(request, 0)), .most_bytes = request->size};
    spread.member = self->primaries[spread.slot];
    spread.is_split = count > SPLIT_BLOCK_KEYS && request->is_divisible;
    for (size_t i = 1; i < count && !spread.is_split; i++) {
        unsigned slot = slot_of_key(key_at(request, i));
        if (slot != spread.slot) {
            spread.slot = SLOT_MANY;
            spread.is_split = self->primaries[slot] != spread.member || count > SPLIT_BLOCK_KEYS;
        }
    }
    if (spread.is_split) {
        // Slots without a node make one group more.
        spread.most_jobs =
            MIN(count, howmany(count, SPLIT_BLOCK_KEYS) * (self->map->member_count + 1));
        spread.most_bytes += spread.most_jobs * repeated_size(request) + count * sizeof(uint32_t);
    }
    return spread;
}

// Makes a waiting job a parent, whose parts are then added at the place returned.
static struct job **start_parts(struct job *job)
{
    job->caller->waiting--;
    job->state = JOB_SPLIT;
    job->parts_left = 0;
    return &job->parts;
}

static struct job *add_part(struct proxy_core *self, struct job *parent, struct job ***end,
                            uint16_t member)
{
    struct job *part = job_take(self, parent->caller, parent->form, parent->writes);
    part->parent = parent;
    part->since_ns = parent->since_ns;
    part->slot = SLOT_MANY;
    part->member = member;
    part->layout = self->layout;
    part->order.length = 0;
    parent->parts_left++;
    **end = part;
    *end = &part->next;
    return part;
}

// Returns how many groups the block's keys make.
static size_t group_keys(struct proxy_core *self, struct job *job, struct job ***end,
                         const struct keyed_request *request, size_t first, size_t count)
{
    size_t group_count = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned slot = slot_of_key(key_at(request, first + i));
        uint16_t member = self->primaries[slot];
        uint16_t *number = &self->group_of[MIN(member, CLUSTER_MAX_MEMBERS)];
        if (*number == 0) {
            self->groups[group_count] =
                (struct group){add_part(self, job, end, member), member, slot, i, i, 0};
            *number = ++group_count;
        }
        struct group *group = &self->groups[*number - 1];
        self->next_key[group->last] = i;
        self->order[i] = group->job - self->jobs;
        group->last = i;
        group->count++;
        if (group->slot != slot)
            group->slot = SLOT_MANY;
    }
    for (size_t i = 0; i < group_count; i++)
        self->group_of[MIN(self->groups[i].member, CLUSTER_MAX_MEMBERS)] = 0;
    return group_count;
}

static void write_part(const struct proxy_core *self, const struct keyed_request *request,
                       size_t first, const struct group *group)
{
    const struct bytes *argv = request->argv;
    size_t start = keys_start(request);
    size_t end = keys_end(request);
    size_t step = key_step(request);
    struct reply writer;
    kept_open(group->job->caller, &writer);
    reply_array(&writer, start + group->count * step + request->argc - end);
    if (request->keys.spec.count_at > 0) {
        char count[DECIMAL_ROOM];
        write_arguments(&writer, argv, start - 1);
        reply_bulk(&writer, (struct bytes){count, decimal_format(count, group->count)});
    } else {
        write_arguments(&writer, argv, start);
    }
    for (size_t left = group->count, i = group->first; left > 0; left--, i = self->next_key[i])
        write_arguments(&writer, argv + start + (first + i) * step, step);
    write_arguments(&writer, argv + end, request->argc - end);
    group->job->request = kept_close(&writer);
    group->job->slot = group->slot;
}

static void split_by_node(struct proxy_core *self, struct job *job,
                          const struct keyed_request *request)
{
    int64_t wanted = request->keys.count;
    // With a bad count, every part gets the error.
    if (job->form == FORM_LMERGE && !decimal_parse(request->argv[keys_end(request)], &wanted))
        wanted = 0;
    job->count = MIN((uint64_t)wanted, UINT32_MAX);
    struct job **end = start_parts(job);
    for (size_t first = 0; first < request->keys.count; first += SPLIT_BLOCK_KEYS) {
        size_t count = MIN(request->keys.count - first, SPLIT_BLOCK_KEYS);
        size_t group_count = group_keys(self, job, &end, request, first, count);
        for (size_t i = 0; i < group_count; i++)
            write_part(self, request, first, &self->groups[i]);
        if (job->form == FORM_MGET) {
            struct reply writer;
            kept_open(job->caller, &writer);
            reply_raw(&writer, (struct bytes){(char *)self->order, count * sizeof(*self->order)});
            self->groups[0].job->order = kept_close(&writer);
        }
    }
}

static void route_whole(const struct proxy_core *self, struct job *job, const struct spread *spread)
{
    job->slot = spread->slot;
    job->member = spread->member;
    job->layout = self->layout;
}

void split_request(struct proxy_core *self, struct job *job, const struct keyed_request *request,
                   const struct spread *spread)
{
    if (spread->is_split) {
        split_by_node(self, job, request);
        // Insight may want to see the request when it is answered. Only its log needs all of it.
        job->request = job->parts->request;
        if (UNLIKELY(self->role.core->tail->is_open) && proxy_reserve(self, request->size))
            job_keep_request(job, request->argv, request->argc);
    } else {
        route_whole(self, job, spread);
        job_keep_request(job, request->argv, request->argc);
    }
}

static bool split_kept(struct proxy_core *self, struct job *job, struct request *kept)
{
    struct keyed_request request = {kept->argv, kept->argc, kept->length,
                                    command_keys(kept->route.command, kept->argv, kept->argc),
                                    false};
    struct spread spread = split_measure(self, &request);
    if (!spread.is_split)
        route_whole(self, job, &spread);
    else if (spread.most_jobs <= self->jobs_left && proxy_reserve(self, spread.most_bytes))
        split_by_node(self, job, &request);
    else
        return false;
    return true;
}

// Each node is told which slots it must cover, and refuses if it has others. So while maps differ,
// no slot is missed or counted twice.
static bool scatter(struct proxy_core *self, struct job *job)
{
    size_t count = 0;
    for (uint32_t member = 0; member < self->map->member_count; member++)
        count += self->digests[member] != 0;
    if (count == 0 || count > self->jobs_left ||
        !proxy_reserve(self, count * (EXPECT_SIZE + job->request.length)))
        return false;
    struct job **end = start_parts(job);
    job->layout = self->layout;
    for (uint32_t member = 0; member < self->map->member_count; member++) {
        if (self->digests[member] == 0)
            continue;
        struct job *part = add_part(self, job, &end, member);
        struct bytes expect[] = {BYTES(PEER_COMMAND), BYTES(PEER_EXPECT),
                                 BYTES_OF(self->digests[member])};
        struct span request = job->request;
        struct reply writer;
        kept_open(job->caller, &writer);
        reply_array(&writer, COUNT_OF(expect));
        write_arguments(&writer, expect, COUNT_OF(expect));
        span_pass(&request, &writer, request.length);
        part->request = kept_close(&writer);
        part->preamble = 1;
    }
    return true;
}

bool split_again(struct proxy_core *self, struct job *job)
{
    return form_covers_cluster(job->form) ? scatter(self, job)
                                          : job_use_request(self, job, split_kept);
}

void split_withdraw(struct proxy_core *self, struct job *job)
{
    if (job->state != JOB_SPLIT)
        return;
    // Some nodes may have been flushed already.
    for (struct job *part = job->parts; part != NULL; part = part->next)
        job->has_partly_run |= job->writes && part->state == JOB_DONE;
    jobs_discard(self, job->parts);
    job->parts = NULL;
    job->state = JOB_WAITING;
    job->caller->waiting++;
}
