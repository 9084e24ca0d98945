// The largest distinct IDs of some lists, within bounds. Once it has enough, the least of them is
// a lower bound too, and blocks outside the bounds are skipped unread.
#pragma once

#include "store/list.h"

// The selected IDs, and a block's worth on their way in.
#define ID_SELECTION_CAPACITY(wanted) ((size_t)(wanted) + BLOCK_MAX_ELEMENTS)

struct id_selection {
    int64_t *ids; // descending
    size_t count;
    size_t wanted;
    int64_t least; // inclusive bounds
    int64_t most;
};

// `memory` has room for ID_SELECTION_CAPACITY(wanted) IDs.
struct id_selection id_selection_start(int64_t *memory, size_t wanted);
void id_selection_keep_below(struct id_selection *selection, int64_t bound);
void id_selection_keep_above(struct id_selection *selection, int64_t bound);
// False if the list holds anything but integers.
bool id_selection_add_list(struct id_selection *selection, const struct rope *list);
