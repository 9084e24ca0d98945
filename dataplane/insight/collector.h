// The admin thread's side of a recorder: turns a sealed interval into a summary, a page at a time.
#pragma once

#include "api/address.h"
#include "insight/recorder.h"

// A page has room for the largest step.
#define COLLECTOR_STEP_ROOM (UNIQUES_FINE_SIZE + 8192)

// Names a tenant's number; "" if it has been removed.
struct tenant_namer {
    const char *(*name)(const void *context, unsigned tenant);
    const void *context;
};

static inline struct bytes tenant_namer_name(const struct tenant_namer *namer, unsigned tenant)
{
    return bytes_of_text(namer->name(namer->context, tenant));
}

static inline bool summary_has_step_room(const struct summary_writer *writer)
{
    return writer->capacity - writer->length >= COLLECTOR_STEP_ROOM;
}

// How far a collection has got. Starts zeroed.
struct collector {
    unsigned stage;
    size_t place;
};

// Asks the core to seal its interval. One that was sealed but never read is dropped.
void collector_ask(struct recorder *recorder);
// Writes until the page is nearly full. True once all is written. False with nothing written if the
// core has not sealed its interval yet.
bool collector_write(struct collector *collector, struct recorder *recorder,
                     const struct tenant_namer *namer, struct summary_writer *writer);

// These put a label in an item, which borrows from it and from `address`.
void record_set_key(struct summary_record *record, const struct key_label *label);
void record_set_client(struct summary_record *record, const struct client_label *label,
                       char address[ENDPOINT_MAX_TEXT]);
