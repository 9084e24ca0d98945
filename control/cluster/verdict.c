// Who is dead. A node that is cut off misses all of its peers, while each of them misses only that
// node. So the most widely missed are judged first, and what they say then counts for nothing.
#include <stdlib.h>
#include <sys/param.h>

#include "control/cluster/draft.h"

struct testimony {
    unsigned witnesses;
    unsigned accusers;  // have missed it for long enough, if they are the most
    uint32_t silent_ms; // the longest
};

struct suspect {
    struct seat *seat;
    struct testimony testimony;
};

// How long `speaker` has missed `subject`. A report from before they shared slots tells nothing.
static bool silence_between(const struct seat *speaker, const struct seat *subject, uint32_t *ms)
{
    const struct node_report *report = speaker->node->report;
    if (report == NULL || report->epoch < MAX(speaker->since, subject->since))
        return false;
    for (unsigned i = 0; i < report->peer_count; i++) {
        if (report->peers[i].incarnation == subject->node->member.incarnation) {
            *ms = report->peers[i].silent_ms;
            return true;
        }
    }
    return false;
}

static struct testimony hear_peers(const struct draft *draft, const struct seat *subject)
{
    uint32_t patience = subject->node->presence == NODE_PRESENT ? SILENCE_WITH_DAEMON_MS
                                                                : SILENCE_WITHOUT_DAEMON_MS;
    struct testimony testimony = {0};
    for (unsigned i = 0; i < subject->peer_count; i++) {
        const struct seat *peer = &draft->seats[subject->peers[i].seat];
        uint32_t silent_ms;
        uint32_t in_return;
        if (peer->dead || !silence_between(peer, subject, &silent_ms))
            continue;
        // A link works both ways or not at all, so one of two reports that differ is behind.
        if (silent_ms >= patience && silence_between(subject, peer, &in_return) &&
            in_return < SILENCE_WITHOUT_DAEMON_MS)
            silent_ms = 0;
        testimony.witnesses++;
        testimony.accusers += silent_ms >= patience;
        testimony.silent_ms = MAX(testimony.silent_ms, silent_ms);
    }
    return testimony;
}

static bool convicts(struct testimony testimony)
{
    return 2 * testimony.accusers > testimony.witnesses ||
           testimony.silent_ms >= SILENCE_OF_ONE_LINK_MS;
}

static int compare_suspects(const void *first, const void *second)
{
    const struct suspect *a = first;
    const struct suspect *b = second;
    int order = (int)(b->testimony.accusers * a->testimony.witnesses) -
                (int)(a->testimony.accusers * b->testimony.witnesses);
    if (order == 0)
        order = (int)b->testimony.accusers - (int)a->testimony.accusers;
    if (order == 0)
        order = (int)b->seat->node->presence - (int)a->seat->node->presence;
    if (order == 0)
        order = a->seat->load - b->seat->load;
    return order != 0 ? order : (int)(b->seat - a->seat);
}

void draft_judge(struct draft *draft)
{
    for (unsigned i = 0; i < draft->seat_count; i++)
        draft->seats[i].dead = draft->seats[i].node->presence == NODE_ENDED;

    struct suspect *suspects = calloc(draft->seat_count + 1, sizeof(*suspects));
    CHECK(suspects != NULL);
    size_t count = 0;
    for (unsigned i = 0; i < draft->seat_count; i++) {
        struct suspect suspect = {&draft->seats[i], hear_peers(draft, &draft->seats[i])};
        if (!suspect.seat->dead && convicts(suspect.testimony))
            suspects[count++] = suspect;
    }
    qsort(suspects, count, sizeof(*suspects), compare_suspects);
    for (size_t i = 0; i < count; i++) {
        struct testimony testimony = hear_peers(draft, suspects[i].seat);
        suspects[i].seat->dead = convicts(testimony);
        suspects[i].seat->silent_ms = testimony.silent_ms;
    }
    free(suspects);
}
