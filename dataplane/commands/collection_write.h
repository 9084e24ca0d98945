// Puts many elements in a key, all or none. Usually it reserves for the worst case and changes the
// key in place. Where that would evict far more than a copy of the key takes, it changes a draft.
#pragma once

#include "commands/collection_key.h"
#include "commands/draft.h"

struct collection_write {
    struct collection collection;
    bool is_draft;
    struct draft draft;
};

// Something must be put in a key that is missing. These two are false if the call has to return.
bool collection_write_start(struct collection_write *write, struct call *call, struct key *key,
                            enum value_type type, struct tree_load load);

// Comes before each put.
static inline bool collection_write_step(struct collection_write *write, size_t name_length,
                                         size_t value_length)
{
    return LIKELY(!write->is_draft) ||
           draft_reserve_put(&write->draft, &write->collection, name_length, value_length);
}

void collection_write_end(struct collection_write *write, struct key *key, bool has_changed);

// How BTrees and hashes take the fields and values from `first` on.
struct field_write {
    enum value_type type;
    size_t first;
    bool keeps_old; // and sets the expiry only if a field was added
    int64_t expiry; // NO_EXPIRY leaves it as it is
};

// False if the call has to return. The caller replies otherwise.
bool call_write_fields(struct call *call, struct field_write write, size_t *added);

// Whole commands, for a key of that type.
void serve_write(struct call *call, enum value_type type);
void serve_write_with_ttl(struct call *call, enum value_type type, bool keeps_old);
