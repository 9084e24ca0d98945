#include "tests/bench/key_picker.h"

#include <math.h>

#include "base/random.h"
#include "tests/bench/allocate.h"

// A prime above any key count, so that multiplying by it permutes the keys.
#define SCATTER UINT64_C(2654435761)

// Walker's alias method: pick a key uniformly, then keep it or take its alias.
struct key_alias {
    uint32_t keep_below;
    uint32_t alias;
};

// Each key's probability, scaled so that their mean is 1.
static double *zipf_shares(uint32_t count, double alpha)
{
    double *shares = ALLOCATE(double, count);
    double sum = 0;
    for (uint32_t rank = 0; rank < count; rank++)
        sum += shares[rank * SCATTER % count] = pow(rank + 1, -alpha);
    for (uint32_t key = 0; key < count; key++)
        shares[key] *= count / sum;
    return shares;
}

static struct key_alias *build_aliases(uint32_t count, double alpha)
{
    double *shares = zipf_shares(count, alpha);
    struct key_alias *aliases = ALLOCATE(struct key_alias, count);
    // Keys below their share fill `order` from the front, and the others from the back.
    uint32_t *order = ALLOCATE(uint32_t, count);
    uint32_t poor_end = 0;
    uint32_t rich = count;
    for (uint32_t key = 0; key < count; key++) {
        aliases[key].alias = key;
        order[shares[key] < 1 ? poor_end++ : --rich] = key;
    }
    for (uint32_t poor = 0; poor < rich && rich < count; poor++) {
        uint32_t key = order[poor];
        uint32_t donor = order[rich];
        aliases[key] = (struct key_alias){(uint32_t)(shares[key] * UINT32_MAX), donor};
        shares[donor] -= 1 - shares[key];
        rich += shares[donor] < 1;
    }
    free(order);
    free(shares);
    return aliases;
}

void key_picker_init(struct key_picker *picker, uint32_t key_count, double alpha, uint64_t seed)
{
    *picker = (struct key_picker){.key_count = key_count, .seed = seed};
    if (alpha > 0)
        picker->aliases = build_aliases(key_count, alpha);
}

void key_picker_free(struct key_picker *picker)
{
    free(picker->aliases);
}

void key_picker_refill(struct key_picker *picker)
{
    uint64_t seed = picker->seed;
    for (unsigned i = 0; i < KEY_PICKER_BATCH; i++) {
        uint64_t bits = random_next(&seed);
        uint32_t key = (uint32_t)(((unsigned __int128)bits * picker->key_count) >> 64);
        if (picker->aliases != NULL) {
            struct key_alias entry = picker->aliases[key];
            key = (uint32_t)random_next(&seed) < entry.keep_below ? key : entry.alias;
        }
        picker->batch[i] = key;
    }
    picker->seed = seed;
    picker->left = KEY_PICKER_BATCH;
}
