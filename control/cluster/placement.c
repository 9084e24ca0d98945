// Choosing the node for a new copy or a witness.
#include <limits.h>

#include "control/cluster/draft.h"

// How many fitting strangers a search weighs, besides the peers of the slot's primary.
#define SAMPLE 8
// A slot that fits none of this many waits for another pass, which starts elsewhere.
#define MAX_TRIES 256
// Of lasting peers. The rest are for repairs, and for a giver and a taker while their move lasts.
#define BALANCE_PEERS (CLUSTER_MAX_PEERS - WELCOME_PEERS)

struct search {
    struct draft *draft;
    const struct slot_plan *plan;
    enum urgency urgency;
    uint16_t members[PLAN_MAX_MEMBERS];
    unsigned member_count;
    bool any_domain;
    bool any_load;
    bool must_wait; // a seat fits, but not in this pass or this map
    uint16_t best;
    long best_cost;
};

static bool has_room(const struct draft *draft, const struct slot_plan *plan, uint16_t seat,
                     unsigned most_lasting)
{
    uint16_t members[PLAN_MAX_MEMBERS];
    unsigned peers = draft->seats[seat].peer_count;
    unsigned lasting = draft->seats[seat].lasting_peer_count;
    for (unsigned i = slot_plan_members(plan, members); i-- > 0;) {
        if (members[i] == seat)
            continue;
        const struct seat *member = &draft->seats[members[i]];
        struct peer_tally shared = seat_tally_with(member, seat);
        if (shared.slots == 0 &&
            (member->peer_count == CLUSTER_MAX_PEERS || ++peers > CLUSTER_MAX_PEERS))
            return false;
        if (shared.lasting_slots == 0 && members[i] != plan->leaving &&
            (member->lasting_peer_count >= most_lasting || ++lasting > most_lasting))
            return false;
    }
    return true;
}

bool draft_has_room(const struct draft *draft, const struct slot_plan *plan, uint16_t seat)
{
    return has_room(draft, plan, seat, CLUSTER_MAX_PEERS);
}

// Whether a copy on it would keep the stayers in as many domains as can be.
static bool spreads(const struct draft *draft, const struct slot_plan *plan, uint16_t seat)
{
    uint16_t stayers[PLAN_MAX_MEMBERS];
    unsigned count = plan_stayers(plan, stayers);
    for (unsigned i = 0; i < count; i++) {
        if (draft->seats[stayers[i]].domain == draft->seats[seat].domain)
            return draft_count_domains(draft, stayers, count) >= draft->domain_count;
    }
    return true;
}

// The new pairs beyond the welcome ones that a copy on `seat` would make for good.
static unsigned unwelcome_pairs(const struct search *search, uint16_t seat)
{
    const struct seat *seats = search->draft->seats;
    unsigned pairs = 0;
    for (unsigned i = 0; i < search->member_count; i++) {
        const struct seat *member = &seats[search->members[i]];
        if (search->members[i] != search->plan->leaving &&
            (member->peer_count >= WELCOME_PEERS || seats[seat].peer_count >= WELCOME_PEERS))
            pairs += seat_tally_with(member, seat).slots == 0;
    }
    return pairs;
}

// Returns whether the seat fits.
static bool consider(struct search *search, uint16_t number)
{
    struct draft *draft = search->draft;
    const struct seat *seat = &draft->seats[number];
    if (!seat->open || (!search->any_load && seat_surplus(seat) >= 0))
        return false;
    if (search->urgency == FOR_BALANCE &&
        seat_surplus(&draft->seats[search->plan->leaving]) < seat_least_giver(draft, seat))
        return false;
    for (unsigned i = 0; i < search->member_count; i++) {
        if (search->members[i] == number)
            return false;
    }
    if ((!search->any_domain && !spreads(draft, search->plan, number)) ||
        !has_room(draft, search->plan, number,
                  search->urgency == FOR_BALANCE ? BALANCE_PEERS : CLUSTER_MAX_PEERS))
        return false;

    // A repair has a budget of its own, so that other moves cannot hold it up.
    unsigned budget = draft->input->moves_per_node * (search->urgency == FOR_REPAIR ? 2 : 1);
    unsigned pairs = unwelcome_pairs(search, number);
    if (seat->receiving >= budget || (pairs > 0 && seat->opened_in >= draft->pass)) {
        search->must_wait = true;
        return true;
    }
    long cost = (long)pairs * 4 * SLOT_COUNT + seat_surplus(seat);
    if (cost < search->best_cost) {
        search->best = number;
        search->best_cost = cost;
    }
    return true;
}

static void search_hungry(struct search *search)
{
    struct draft *draft = search->draft;
    if (search->member_count > 0 && draft->hungry_count > SAMPLE) {
        const struct seat *stayer = &draft->seats[search->members[0]];
        if (search->members[0] == search->plan->leaving && search->member_count > 1)
            stayer = &draft->seats[search->members[1]];
        for (unsigned i = 0; i < stayer->peer_count; i++)
            consider(search, stayer->peers[i].seat);
    }
    unsigned most = search->urgency == FOR_BALANCE ? MAX_TRIES : UINT_MAX;
    for (unsigned tried = 0, fits = 0;
         tried < draft->hungry_count && tried < most && fits < SAMPLE;) {
        uint16_t *at = &draft->hungry[draft->cursor % draft->hungry_count];
        if (seat_surplus(&draft->seats[*at]) >= 0) {
            *at = draft->hungry[--draft->hungry_count];
            tried = 0;
            continue;
        }
        fits += consider(search, *at);
        draft->cursor++;
        tried++;
    }
}

static void search_everywhere(struct search *search)
{
    struct draft *draft = search->draft;
    for (unsigned tried = 0, fits = 0; tried < draft->open_count && fits < SAMPLE; tried++)
        fits += consider(search, draft->open[draft->cursor++ % draft->open_count]);
}

static bool search_is_over(const struct search *search)
{
    return search->best != MEMBER_NONE || search->must_wait;
}

uint16_t draft_place_copy(struct draft *draft, const struct slot_plan *plan, enum urgency urgency)
{
    struct search search = {.draft = draft,
                            .plan = plan,
                            .urgency = urgency,
                            .best = MEMBER_NONE,
                            .best_cost = LONG_MAX};
    search.member_count = slot_plan_holders(plan, search.members);
    search_hungry(&search);
    search.any_load = true;
    if (!search_is_over(&search) && urgency >= FOR_SAFETY)
        search_everywhere(&search);
    search.any_domain = true;
    if (!search_is_over(&search) && urgency == FOR_REPAIR)
        search_everywhere(&search);
    if (search.best != MEMBER_NONE && unwelcome_pairs(&search, search.best) > 0)
        draft->seats[search.best].opened_in = draft->pass;
    return search.best;
}

// UINT_MAX if it cannot be the witness. A slot stops while its witness cannot be reached, so a node
// must first have proved itself by holding data.
static unsigned witness_cost(const struct draft *draft, const struct slot_plan *plan,
                             uint16_t number)
{
    const struct seat *primary = &draft->seats[plan->primary];
    const struct seat *seat = &draft->seats[number];
    if (seat == primary || !seat->open || !seat->has_data || !draft_has_room(draft, plan, number))
        return UINT_MAX;
    unsigned shared = seat_tally_with(primary, number).slots;
    bool unwelcome = shared == 0 && (primary->peer_count >= WELCOME_PEERS ||
                                     seat->peer_count >= 2 * WELCOME_PEERS);
    return shared + SLOT_COUNT * (unwelcome + 2 * (seat->domain == primary->domain));
}

uint16_t draft_place_witness(struct draft *draft, const struct slot_plan *plan)
{
    const struct seat *primary = &draft->seats[plan->primary];
    uint16_t best = MEMBER_NONE;
    unsigned best_cost = UINT_MAX;
    for (unsigned i = 0; i < primary->peer_count + draft->open_count; i++) {
        bool is_peer = i < primary->peer_count;
        if (!is_peer && i >= primary->peer_count + SAMPLE &&
            best_cost < (i < MAX_TRIES ? 2 * SLOT_COUNT : UINT_MAX))
            break;
        // The stride leaves the primary's own domain sooner than the next seat in line would.
        uint16_t seat = is_peer
                            ? primary->peers[i].seat
                            : draft->open[draft->cursor++ * UINT64_C(65537) % draft->open_count];
        unsigned cost = witness_cost(draft, plan, seat);
        if (cost < best_cost) {
            best = seat;
            best_cost = cost;
        }
    }
    return best;
}
