#include "net/congestion.h"

#include <math.h>

#define INITIAL_SEGMENTS 10 // RFC 6928
#define INITIAL_BYTES 14600
#define MIN_SEGMENTS 2
#define MAX_WINDOW (4U << 20)

// RFC 9438, 4.1 and 4.3.
#define BETA 0.7F
#define CUBIC_C 0.4F
#define RENO_ALPHA (3 * (1 - BETA) / (1 + BETA))

void congestion_init(struct congestion *congestion, uint32_t mss)
{
    *congestion = (struct congestion){
        .window = MIN(INITIAL_SEGMENTS * mss, MAX(MIN_SEGMENTS * mss, INITIAL_BYTES)),
        .threshold = MAX_WINDOW,
    };
}

// RFC 9438, 4.2 to 4.5.
static float avoidance_growth(struct congestion *congestion, float bytes, float mss, float rtt)
{
    float window = (float)congestion->window;
    float alpha = congestion->reno_window < (float)congestion->window_before_cut ? RENO_ALPHA : 1;
    congestion->reno_window += alpha * mss * bytes / window;

    float from_plateau = congestion->seconds + rtt - congestion->seconds_to_plateau;
    float cubic = congestion->plateau + CUBIC_C * mss * from_plateau * from_plateau * from_plateau;
    if (cubic < congestion->reno_window)
        return fmaxf(congestion->reno_window - window, 0);
    return fminf(fmaxf(cubic - window, 0), window / 2) * bytes / window;
}

void congestion_grow(struct congestion *congestion, uint32_t bytes, uint32_t mss, uint32_t rtt_us,
                     uint64_t now_us)
{
    // Time spent idle does not move the curve (RFC 9438, 5.8).
    uint64_t busy_us = MIN((uint32_t)now_us - congestion->grown_at_us, 2 * (uint64_t)rtt_us);
    congestion->grown_at_us = (uint32_t)now_us;
    if (congestion->window < congestion->threshold) {
        congestion->window = MIN(congestion->window + bytes, congestion->threshold);
        return;
    }
    congestion->seconds += (float)busy_us / US_PER_SECOND;
    congestion->owed +=
        avoidance_growth(congestion, (float)bytes, (float)mss, (float)rtt_us / US_PER_SECOND);
    uint32_t growth = (uint32_t)congestion->owed;
    congestion->owed -= (float)growth;
    congestion->window = MIN(congestion->window + growth, MAX_WINDOW);
}

// RFC 9438, 4.6 and 4.7.
void congestion_cut(struct congestion *congestion, uint32_t mss)
{
    float window = (float)congestion->window;
    congestion->window_before_cut = congestion->window;
    congestion->threshold_before_cut = congestion->threshold;
    congestion->threshold = MAX((uint32_t)(window * BETA), MIN_SEGMENTS * mss);
    congestion->window = congestion->threshold;

    congestion->plateau = window < congestion->plateau ? window * (1 + BETA) / 2 : window;
    congestion->reno_window = (float)congestion->window;
    congestion->seconds = 0;
    congestion->seconds_to_plateau =
        cbrtf((congestion->plateau - congestion->reno_window) / (CUBIC_C * (float)mss));
}

void congestion_undo_cut(struct congestion *congestion)
{
    congestion->window = MAX(congestion->window, congestion->window_before_cut);
    congestion->threshold = congestion->threshold_before_cut;
    congestion->reno_window = (float)congestion->window;
}
