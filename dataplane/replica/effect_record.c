// Every key that a write leaves missing is recorded as removed, even if the write did nothing. A
// follower may still hold a key that the primary lacks, and must not keep it past such a write.
#include "replica/effect_record.h"

#include "replica/effect_follow.h"
#include "replica/effect_forms.h"
#include "replica/effect_walk.h"
#include "store/list.h"

static void end_payload(struct effect_store *own)
{
    if (UNLIKELY(own->in_group))
        return;
    writer_emit(&own->writes, EFFECT_WRITE);
    if (UNLIKELY(own->copy.is_running))
        copy_catch_up(own);
}

static void write_removal(struct effect_store *own, unsigned slot, const struct key *key)
{
    writer_reserve(&own->writes, 0);
    writer_step(&own->writes, KIND_REMOVE, slot, key);
}

// False if the executor is going to take this run back.
static bool has_run(const struct call *call)
{
    return !call->reply.overflowed && !call->stopped_for_reply && call->short_stores == 0;
}

// For a command whose keys may lie in any slots. Those of one slot that come in a row share a
// payload, so a failover cannot part them.
static void record_each_key(struct call *call)
{
    call->command->run(call);
    if (!has_run(call))
        return;
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    bool has_written = layout.spec.step == 2 && !call->reply.is_error && !call_replied_zero(call);
    for (size_t i = 0; i < layout.count; i++) {
        size_t position = key_layout_position(&layout, i);
        unsigned slot = slot_of_key(call->argv[position]);
        struct effect_store *own = effect_store_of(effects_of_call(call), slot);
        if (!slot_set_has(&own->emitting, slot))
            continue;
        struct key key =
            keyspace_key(&own->store->keyspaces[call->session->tenant], call->argv[position]);
        // A key may come many times, and a long last value must not be written for each.
        if (key_refind(&key) && has_written)
            write_string(own, slot, &key, call->argv[position + 1].length);
        if (key.entry == NULL)
            write_removal(own, slot, &key);
    }
    FOR_EACH_STORE (owner, call->route->stores)
        end_payload(&effects_of_call(call)->stores[owner]);
}

ALWAYS_INLINE void find_written(struct call *call, size_t position, struct written_key *written)
{
    written->key = call_key(call, position, KEY_PEEK);
    written->key.guess = (struct guess){written->key.entry, written->key.keyspace->index.version};
    written->existed = written->key.entry != NULL;
    written->old_size = 0;
}

static void write_removals(struct write *write)
{
    struct call *call = write->call;
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    for (size_t i = 0; i < layout.count; i++) {
        struct key key = call_key(call, key_layout_position(&layout, i), KEY_PEEK);
        if (key.entry == NULL)
            write_removal(write->own, write->slot, &key);
    }
}

static void add_credit(struct write *write, const struct key *key)
{
    if (follow_wants(write->own, key))
        write->own->copy.unfinished.credit +=
            follow_credit(write->call->request_length, write->call->argc);
}

ALWAYS_INLINE void run_and_record(struct write *write)
{
    struct call *call = write->call;
    write->own->cut.count = 0;
    write->matches = 0;
    write_look_before(write);
    call->command->run(call);
    if (has_run(call) && !call->reply.is_error)
        write_steps(write);
}

static NEVER_INLINE void record_several_keys(struct write *write)
{
    struct call *call = write->call;
    struct effect_store *own = write->own;
    struct key_layout layout = command_keys(call->command, call->argv, call->argc);
    bool derives =
        write->form == FORM_DERIVE || write->form == FORM_COPY || write->form == FORM_RENAME;
    if (derives)
        writer_reserve(&own->writes, 2 * writer_request_size(call));
    find_written(call, key_layout_position(&layout, 0), &write->first);
    for (size_t i = 1; write->form == FORM_POP_ANY && !write->first.existed && i < layout.count;
         i++)
        find_written(call, key_layout_position(&layout, i), &write->first);
    write->second = write->first;
    if (layout.fixed_count == 2)
        find_written(call, 2, &write->second);

    // RENAME takes constant time, so a copy of its key goes on under the new name.
    struct unfinished *unfinished = &own->copy.unfinished;
    write->had_unfinished = unfinished->is_open;
    unfinished->is_moving =
        write->form == FORM_RENAME && !own->in_group && follow_wants(own, &write->first.key);
    run_and_record(write);
    if (has_run(call)) {
        write_removals(write);
        add_credit(write, &write->first.key);
        add_credit(write, &write->second.key);
    }
    if (unfinished->is_moving && !key_refind(&write->first.key)) {
        writer_emit(&own->writes, EFFECT_WRITE);
        copy_rename(own, &write->second.key);
    }
    unfinished->is_moving = false;
}

void record_run(struct call *call)
{
    struct effects *effects = effects_of_call(call);
    const struct command *command = call->command;
    struct write write;
    write.call = call;
    write.form = effect_form_of(&effects->rules, command);
    bool has_one_key = command_has_one_key(command);
    if (!has_one_key && write.form == FORM_REPLACE) {
        record_each_key(call);
        return;
    }
    size_t position = command->keys.first > 0 ? command->keys.first : command->keys.count_at + 1U;
    // A request with a bad count of keys has no store, and gets an error.
    if (write.form == FORM_OWN || call->route->stores == 0) {
        command->run(call);
        return;
    }
    write.slot = slot_of_key(call->argv[position]);
    write.own = effect_store_of(effects, write.slot);
    if (!slot_set_has(&write.own->emitting, write.slot)) {
        command->run(call);
        return;
    }
    if (LIKELY(has_one_key && write.form != FORM_DERIVE)) {
        find_written(call, position, &write.first);
        run_and_record(&write);
        if (has_run(call) && !key_refind(&write.first.key))
            write_removal(write.own, write.slot, &write.first.key);
        add_credit(&write, &write.first.key);
    } else {
        record_several_keys(&write);
    }
    end_payload(write.own);
}

void record_fanned_out(struct call *call, const struct key *key, const struct fanout *fanout)
{
    unsigned slot = slot_of_key(key->name);
    struct effect_store *own = effect_store_of(effects_of_call(call), slot);
    if (!slot_set_has(&own->emitting, slot))
        return;
    if (key->entry == NULL) {
        write_removal(own, slot, key);
        end_payload(own);
        return;
    }
    writer_reserve(&own->writes, fanout->element->length);
    writer_push(&own->writes, 0, slot, key, fanout->side == RIGHT ? PUSH_RIGHT : 0,
                fanout->max_length == LIST_MAX_LENGTH ? 0 : fanout->max_length);
    writer_element(&own->writes, NULL, fanout->element);
    if (follow_wants(own, key)) {
        own->copy.unfinished.credit += follow_credit(fanout->element->length, 1);
        follow_capped_push(own, key, fanout->side, fanout->old_length);
    }
    end_payload(own);
}

void record_open_group(struct call *call)
{
    FOR_EACH_STORE (owner, call->session->transaction.stores)
        effects_of_call(call)->stores[owner].in_group = true;
}

void record_close_group(struct call *call)
{
    FOR_EACH_STORE (owner, call->session->transaction.stores) {
        struct effect_store *own = &effects_of_call(call)->stores[owner];
        own->in_group = false;
        end_payload(own);
    }
}

void record_drop(struct effect_store *own, const struct key *key)
{
    unsigned slot = slot_of_key(key->name);
    if (!slot_set_has(&own->emitting, slot))
        return;
    // It must not get ahead of the steps that have been written for its key.
    struct effect_writer *writes = &own->writes;
    if (writes->is_open && writes->slot == slot && writes->tenant == key->keyspace->tenant) {
        if (writer_room(writes) >= key->name.length + REPLY_MAX_ROOM)
            writer_step(writes, KIND_REMOVE, slot, key);
        return;
    }
    writer_step(&own->removals, KIND_REMOVE, slot, key);
    writer_emit(&own->removals, EFFECT_REMOVAL);
}

static bool can_flush(const struct effect_store *own, unsigned tenant)
{
    if (own->store->keyspaces[tenant].void_count == 0)
        return true;
    for (unsigned slot = own->census.first_slot; slot < own->census.end_slot; slot++) {
        if (slot_set_has(&own->led, slot) && !census_can_empty(&own->census, tenant, slot))
            return false;
    }
    return true;
}

static void flush_store(struct effect_store *own, unsigned tenant)
{
    struct key key = {.name = BYTES(""), .keyspace = &own->store->keyspaces[tenant]};
    key.keyspace->flush_count++;
    if (own->copy.unfinished.is_open && own->copy.unfinished.tenant == tenant)
        copy_abandon(own);
    for (unsigned slot = own->census.first_slot; slot < own->census.end_slot; slot++) {
        if (slot_set_has(&own->led, slot))
            census_empty(&own->census, tenant, slot);
        if (slot_set_has(&own->emitting, slot))
            writer_step(&own->writes, KIND_FLUSH, slot, &key);
    }
    end_payload(own);
}

bool record_flush(struct call *call)
{
    struct effects *effects = effects_of_call(call);
    struct effect_store *end = effects->stores + call->server->core_count;
    unsigned tenant = call->session->tenant;
    for (struct effect_store *own = effects->stores; own < end; own++) {
        while (!can_flush(own, tenant)) {
            census_purge(&own->census, false);
            if (call->session->may_pause)
                return call_pause(call);
        }
    }
    for (struct effect_store *own = effects->stores; own < end; own++)
        flush_store(own, tenant);
    return true;
}
