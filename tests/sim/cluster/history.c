#include "tests/sim/cluster/history.h"

#include "tests/sim/cluster/world.h"

uint32_t history_send(struct history *history, unsigned list, bool is_head)
{
    uint32_t id = ++history->write_count;
    CHECK(id < MOST_IDS);
    history->writes[id] = (struct write){.list = list,
                                         .is_head = is_head,
                                         .previous = history->lists[list].last_write,
                                         .sent_ns = world_now_ns()};
    history->lists[list].last_write = id;
    return id;
}

// Whether the list was known to exist before that time.
static bool existed_before(const struct history *history, unsigned list, uint64_t time_ns)
{
    uint32_t head = history->lists[list].last_head;
    return head != 0 && history->writes[head].seen_ns < time_ns;
}

void history_answer(struct history *history, uint32_t id, enum outcome outcome, uint32_t position)
{
    struct write *write = &history->writes[id];
    if (write->was_seen && (outcome == OUTCOME_NOT_RUN || outcome == OUTCOME_NO_LIST))
        world_fail("list %u has %u, whose reply says that it was not written", write->list, id);
    if (write->was_seen && position != 0 && position != write->position)
        world_fail("list %u has %u at %u, but its reply says %u", write->list, id, write->position,
                   position);
    bool found_none = outcome == (write->is_head ? OUTCOME_DONE : OUTCOME_NO_LIST);
    if (found_none && !write->was_seen && !history->may_lose &&
        existed_before(history, write->list, write->sent_ns))
        world_fail("list %u was lost, as the write of %u found", write->list, id);
    write->outcome = outcome;
    write->answered_ns = world_now_ns();
    if (position != 0)
        write->position = position;
}

static void check_new_sighting(struct history *history, unsigned list, const uint32_t *ids,
                               size_t at)
{
    const struct write *write = &history->writes[ids[at]];
    if (write->outcome == OUTCOME_NOT_RUN || write->outcome == OUTCOME_NO_LIST)
        world_fail("list %u has %u, whose reply said that it was not written", list, ids[at]);
    if (write->position != 0 && write->position != at)
        world_fail("list %u has %u at %zu, but its reply said %u", list, ids[at], at,
                   write->position);
    if (at > 0 && history->writes[ids[at - 1]].next != 0)
        world_fail("list %u has %u after %u, where it had %u", list, ids[at], ids[at - 1],
                   history->writes[ids[at - 1]].next);
    if (write->partner != 0 && ids[at - 1] != write->partner)
        world_fail("list %u has %u without the first part of its transaction", list, ids[at]);
}

// Each ID stands once, in one place, and always after the same ID.
static void check_contents(struct history *history, unsigned list, const uint32_t *ids,
                           size_t count)
{
    for (size_t at = 0; at < count; at++) {
        if (ids[at] == 0 || ids[at] > history->write_count || history->writes[ids[at]].list != list)
            world_fail("list %u has %u, which was never sent to it", list, ids[at]);
        struct write *write = &history->writes[ids[at]];
        if (write->is_head != (at == 0))
            world_fail("list %u is not whole: it has %u at %zu", list, ids[at], at);
        if (write->was_seen && (write->head != ids[0] || write->position != at))
            world_fail("list %u has %u twice, or in another place than before", list, ids[at]);
        if (write->was_seen)
            continue;
        check_new_sighting(history, list, ids, at);
        write->was_seen = true;
        write->head = ids[0];
        write->position = at;
        write->seen_ns = world_now_ns();
        if (at > 0)
            history->writes[ids[at - 1]].next = ids[at];
    }
    uint32_t last = ids[count - 1];
    if (last < history->write_count && history->writes[last + 1].partner == last)
        world_fail("list %u has %u without the rest of its transaction", list, last);
}

// A life that is seen before a write was sent, and after it was answered, is the one it went to.
static void check_nothing_is_missed(const struct history *history, unsigned list, uint64_t sent_ns,
                                    uint32_t head, size_t count)
{
    uint64_t born_ns = history->writes[head].seen_ns;
    for (uint32_t id = history->lists[list].last_write; id != 0;) {
        const struct write *write = &history->writes[id];
        bool is_shown = write->was_seen && write->head == head && write->position < count;
        if (write->was_seen && write->head == head && !is_shown && write->seen_ns < sent_ns)
            world_fail("list %u went back in time: it lacks %u, which had been read", list, id);
        bool is_between = write->outcome != OUTCOME_UNKNOWN && write->answered_ns < sent_ns &&
                          (write->sent_ns > born_ns || (!history->may_lose && !write->is_head));
        if (is_between && write->outcome == OUTCOME_DONE && !is_shown)
            world_fail("list %u, with head %u, lacks %u, which was acknowledged", list, head, id);
        if (is_between && write->outcome == OUTCOME_NO_LIST && !write->is_head &&
            write->sent_ns > born_ns)
            world_fail("list %u is back with head %u, though %u found it missing", list, head, id);
        const struct write *earlier = &history->writes[write->follows];
        if (is_shown && write->follows != 0 && earlier->outcome == OUTCOME_DONE &&
            earlier->head == head && earlier->position > write->position)
            world_fail("list %u has %u before %u, against their pipeline", list, id,
                       write->follows);
        id = write->previous;
    }
}

void history_read(struct history *history, unsigned list, uint64_t sent_ns, const uint32_t *ids,
                  size_t count)
{
    struct list_history *known = &history->lists[list];
    history->read_count++;
    if (count == 0) {
        if (!existed_before(history, list, sent_ns))
            return;
        if (!history->may_lose)
            world_fail("list %u was lost", list);
        struct write *head = &history->writes[known->last_head];
        if (head->missed_ns == 0)
            head->missed_ns = world_now_ns();
        return;
    }
    bool is_new = ids[0] <= history->write_count && !history->writes[ids[0]].was_seen;
    check_contents(history, list, ids, count);
    if (is_new && known->last_head != 0 && !history->may_lose)
        world_fail("list %u was lost, and has a new head", list);
    if (is_new) {
        known->last_head = ids[0];
        history->life_count++;
    }
    const struct write *head = &history->writes[ids[0]];
    if (head->missed_ns != 0 && head->missed_ns < sent_ns && !history->may_come_back)
        world_fail("list %u is back with head %u, after a read found it missing", list, ids[0]);
    check_nothing_is_missed(history, list, sent_ns, ids[0], count);
}
