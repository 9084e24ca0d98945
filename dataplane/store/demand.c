#include "store/demand.h"

#include "store/heat.h"

// With fewer, chance alone could look like a shift.
#define LEAST_FILLS 256
#define FALLEN_SHARE 0.75F
#define RETURN_ODDS 16
#define REMEMBERED_VERDICTS (2 * HEAT_TICKS_PER_TURNOVER)

bool demand_has_shifted(struct demand *demand, uint64_t hits, unsigned clock)
{
    if (clock == demand->clock)
        return demand->has_shifted;
    demand->clock = clock;
    demand->has_shifted = false;
    if (demand->fills < LEAST_FILLS)
        return false;
    float hits_per_fill = (float)(int64_t)(hits - demand->hits_before) / (float)demand->fills;
    float usual = demand->usual_hits_per_fill;
    demand->has_shifted =
        hits_per_fill < usual * FALLEN_SHARE && demand->returns > demand->fills / RETURN_ODDS;
    // A long spell of nothing but hits must not make all that follows look like a fall.
    demand->usual_hits_per_fill +=
        (MIN(hits_per_fill, 8 * (usual + 1)) - usual) / REMEMBERED_VERDICTS;
    demand->fills = demand->returns = 0;
    demand->hits_before = hits;
    return demand->has_shifted;
}
