#include "proxy/merge.h"

#include <sys/param.h>

#include "base/random.h"
#include "commands/scan.h"

#define FOR_EACH_PART(part, job) \
    for (struct job * (part) = (job)->parts; (part); (part) = (part)->next)

static bool is_error(const struct job *part)
{
    return span_first(&part->reply) == '-';
}

// If any part failed, so does the whole. An error must not say that nothing was done, if some was.
static bool merge_errors(struct job *job, struct reply *writer)
{
    struct job *failed = NULL;
    bool has_run = job->has_partly_run;
    FOR_EACH_PART(part, job)
    {
        if (!is_error(part))
            has_run = true;
        else if (failed == NULL || part->outcome > failed->outcome)
            failed = part;
    }
    if (failed == NULL)
        return false;
    job->outcome = failed->outcome;
    if (job->writes && has_run && failed->outcome != JOB_UNCERTAIN) {
        char text[REPLY_MAX_ROOM] = "";
        span_copy(&failed->reply, text, sizeof(text) - 1);
        job->outcome = JOB_UNCERTAIN;
        reply_error(writer, ERROR_UNCERTAIN " the command ran on only some of its nodes: %.*s",
                    (int)strcspn(text + 1, ";\r"), text + 1);
    } else {
        span_pass(&failed->reply, writer, SIZE_MAX);
    }
    return true;
}

// Takes each part's first line, and returns the sum of their numbers.
static int64_t sum_headers(struct job *job)
{
    int64_t total = 0;
    FOR_EACH_PART(part, job)
    total += span_take_header(&part->reply);
    return total;
}

static void merge_values(struct proxy_core *self, struct job *job, struct reply *writer)
{
    sum_headers(job);
    reply_array(writer, job->count);
    FOR_EACH_PART(part, job)
    {
        size_t count = part->order.length / sizeof(*self->order);
        span_copy(&part->order, self->order, part->order.length);
        for (size_t i = 0; i < count; i++)
            span_pass_string(&self->jobs[self->order[i]].reply, writer);
    }
}

static bool take_id(struct span *reply, int64_t *id)
{
    char text[DECIMAL_ROOM];
    return reply->length > 0 && decimal_parse(span_take_string(reply, text, sizeof(text)), id);
}

static void merge_ids(struct proxy_core *self, struct job *job, struct reply *writer)
{
    // One more than the limit shows whether the limit cut the result.
    size_t wanted = MIN(job->count, LMERGE_MAX_COUNT + 1);
    int64_t *ids = self->ids[0];
    size_t count = 0;
    sum_headers(job);
    FOR_EACH_PART(part, job)
    {
        int64_t *merged = self->ids[ids == self->ids[0]];
        size_t merged_count = 0;
        int64_t id;
        bool has_id = take_id(&part->reply, &id);
        for (size_t i = 0; merged_count < wanted && (has_id || i < count);) {
            int64_t largest = !has_id ? ids[i] : i == count ? id : MAX(id, ids[i]);
            merged[merged_count++] = largest;
            i += i < count && ids[i] == largest;
            if (has_id && id == largest)
                has_id = take_id(&part->reply, &id);
        }
        ids = merged;
        count = merged_count;
    }
    reply_merged_ids(writer, ids, count);
}

static void merge_keys(struct job *job, struct reply *writer)
{
    reply_array(writer, sum_headers(job));
    FOR_EACH_PART(part, job)
    span_pass(&part->reply, writer, SIZE_MAX);
}

// Counts the keys that come before `cursor`, and writes them if there is a `writer`.
static size_t pass_keys_before(struct proxy_core *self, struct job *job, uint64_t cursor,
                               struct reply *writer)
{
    size_t count = 0;
    FOR_EACH_PART(part, job)
    {
        for (struct span rest = part->reply; rest.length > 0;) {
            struct bytes key = span_take_string(&rest, self->key, sizeof(self->key));
            if (!scan_is_before(self->role.core->server, key, cursor))
                continue;
            count++;
            if (writer != NULL)
                reply_bulk(writer, key);
        }
    }
    return count;
}

// Every node has walked the same order from the same place. The page ends where the slowest did.
static void merge_pages(struct proxy_core *self, struct job *job, struct reply *writer)
{
    uint64_t cursor = 0;
    sum_headers(job);
    FOR_EACH_PART(part, job)
    {
        int64_t reached;
        if (take_id(&part->reply, &reached) && reached != 0 &&
            (cursor == 0 || (uint64_t)reached < cursor))
            cursor = reached;
    }
    sum_headers(job);
    reply_scan_cursor(writer, cursor);
    reply_array(writer, pass_keys_before(self, job, cursor, NULL));
    pass_keys_before(self, job, cursor, writer);
}

static void pick_key(struct proxy_core *self, struct job *job, struct reply *writer)
{
    struct job *picked = job->parts;
    size_t seen = 0;
    FOR_EACH_PART(part, job)
    {
        struct span reply = part->reply;
        if (span_take_header(&reply) >= 0 && random_below(&self->random, ++seen) == 0)
            picked = part;
    }
    span_pass(&picked->reply, writer, SIZE_MAX);
}

static void write_merged(struct proxy_core *self, struct job *job, struct reply *writer)
{
    if (merge_errors(job, writer))
        return;
    if (job->form == FORM_MGET)
        merge_values(self, job, writer);
    else if (job->form == FORM_LMERGE)
        merge_ids(self, job, writer);
    else if (job->form == FORM_KEYS)
        merge_keys(job, writer);
    else if (job->form == FORM_SCAN)
        merge_pages(self, job, writer);
    else if (job->form == FORM_RANDOMKEY)
        pick_key(self, job, writer);
    else if (job->form == FORM_COUNT || job->form == FORM_DBSIZE)
        reply_integer(writer, sum_headers(job));
    else
        reply_ok(writer);
}

// None of the job's parts has parts.
static void merge_level(struct proxy_core *self, struct job *job, struct byte_queue *to)
{
    struct client *client = job->caller->client;
    size_t length = REPLY_MAX_ERROR;
    FOR_EACH_PART(part, job)
    length += part->reply.length;
    bool fits = length <= INT32_MAX && proxy_reserve(self, length);
    if (!fits && !proxy_reserve(self, REPLY_MAX_ERROR)) {
        client->broken = true;
        return;
    }
    struct reply writer;
    reply_open(&writer, to, client->session.protocol);
    if (fits || job->writes)
        write_merged(self, job, &writer);
    else
        reply_raw(&writer, BYTES(ERROR_NO_REPLY_MEMORY));
    reply_commit(&writer);
    client->broken |= writer.overflowed;
    job->reply = span_since(to, &writer.start);
    jobs_discard(self, job->parts);
    job->parts = NULL;
}

void merge_parts(struct proxy_core *self, struct job *job, struct byte_queue *to)
{
    // Parts that were split again are merged first, from the deepest.
    struct client *client = job->caller->client;
    for (struct job *at = job->parts; at != job && !client->broken;) {
        if (at->parts != NULL) {
            at = at->parts;
        } else if (at->next != NULL) {
            at = at->next;
        } else {
            at = at->parent;
            merge_level(self, at, at == job ? to : &client->kept);
        }
    }
}
