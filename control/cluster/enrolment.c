// A box claims its name in etcd, and then keeps its records there up to date.
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "control/cluster/parts.h"

#define RECLAIM_NS (NS_PER_SECOND / 2)
// Finds a record that was deleted behind the daemon's back.
#define REFRESH_NS (60 * NS_PER_SECOND)

struct enrolment {
    bool is_busy;
    int64_t lease;
    json_t *known; // as last written
    json_t *live;
    uint64_t written_ns;
    uint64_t written_epoch;
    struct failure refusal;
    uint64_t refused_ns;
};

static void host_name(char name[CLUSTER_MAX_NAME + 1])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof(host));
    snprintf(name, CLUSTER_MAX_NAME + 1, "%.*s", CLUSTER_MAX_NAME - (int)sizeof(":65535"), host);
    if (!cluster_name_is_valid(name))
        snprintf(name, CLUSTER_MAX_NAME + 1, "localhost");
}

// The same for every daemon that runs in this folder, until the machine restarts.
static void identify_box(const struct control *control, char id[BOX_ID_SIZE])
{
    char boot[64] = "";
    FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
    if (file == NULL || fgets(boot, sizeof(boot), file) == NULL)
        randombytes_buf(boot, sizeof(boot) - 1);
    if (file != NULL)
        fclose(file);
    struct stat folder = {0};
    stat(control->listener.folder, &folder);
    char host[CLUSTER_MAX_NAME + 1];
    host_name(host);
    char text[2 * PATH_MAX];
    int length = snprintf(text, sizeof(text), "%s %s %lu %s", boot, host,
                          (unsigned long)folder.st_dev, control->listener.folder);
    uint8_t hash[BOX_ID_SIZE / 2];
    crypto_generichash(hash, sizeof(hash), (const uint8_t *)text, (size_t)length, NULL, 0);
    sodium_bin2hex(id, BOX_ID_SIZE, hash, sizeof(hash));
}

static void describe_box(struct cluster *cluster)
{
    const struct settings *settings = cluster->control->settings;
    struct box_record *own = &cluster->own;
    own->role = settings->role;
    own->capacity = settings->capacity;
    own->copies = (unsigned)settings->copies;
    strcpy(own->version, SHRIKE_VERSION);
    memcpy(own->domain, settings->domain, sizeof(own->domain));
    if (own->domain[0] == '\0')
        host_name(own->domain);
    char *name = own->member.name;
    if (settings->name[0] != '\0') {
        memcpy(name, settings->name, sizeof(own->member.name));
    } else if (endpoint_is_any(&own->member.endpoint)) {
        host_name(name);
        sprintf(name + strlen(name), ":%u", endpoint_port(&own->member.endpoint));
    } else {
        endpoint_format(&own->member.endpoint, name);
    }
}

static void on_written(void *context, json_t *reply, UNUSED const char *error)
{
    struct cluster *cluster = context;
    cluster->enrolment->is_busy = false;
    cluster->is_enrolled = etcd_succeeded(reply);
    if (cluster->is_enrolled)
        cluster_stir(cluster);
    else
        cluster_stir_later(cluster);
}

static void write_records(struct cluster *cluster, json_t *transaction, bool writes_known)
{
    struct enrolment *enrolment = cluster->enrolment;
    const struct box_record *own = &cluster->own;
    json_decref(enrolment->known);
    json_decref(enrolment->live);
    enrolment->known = box_record_to_json(own, false);
    enrolment->live = box_record_to_json(own, true);
    enrolment->lease = cluster->lease.id;
    enrolment->written_ns = clock_monotonic_ns();
    enrolment->written_epoch = own->epoch;
    enrolment->is_busy = true;
    etcd_then_put_json(transaction, cluster_key(cluster, KEY_LIVE, own->member.name).text,
                       json_incref(enrolment->live), enrolment->lease);
    if (writes_known && own->role == ROLE_NODE)
        etcd_then_put_json(transaction, cluster_key(cluster, KEY_KNOWN, own->member.name).text,
                           json_incref(enrolment->known), 0);
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_written, cluster);
}

static bool is_own(const struct box_record *own, const struct box_record *other)
{
    return other != NULL && (strcmp(own->id, other->id) == 0 ||
                             own->member.incarnation == other->member.incarnation);
}

static bool have_one_address(const struct cluster_member *a, const struct cluster_member *b)
{
    char first[ENDPOINT_MAX_TEXT];
    char second[ENDPOINT_MAX_TEXT];
    endpoint_format(&a->endpoint, first);
    endpoint_format(&b->endpoint, second);
    return strcmp(first, second) == 0;
}

static bool refuse_name(struct cluster *cluster, const struct cluster_member *holder,
                        const char *advice)
{
    char address[ENDPOINT_MAX_TEXT];
    endpoint_format(&holder->endpoint, address);
    return fail_with(&cluster->enrolment->refusal, "the name %s belongs to the box at %s; %s",
                     holder->name, address, advice);
}

// A member of the map with this name is either this box's dataplane, now or in an earlier run, or
// else someone's that may still hold data.
static bool succeed_namesakes(struct cluster *cluster, const struct cluster_state *state,
                              const struct box_record *known)
{
    struct box_record *own = &cluster->own;
    for (unsigned i = 0; state->map != NULL && i < state->map->member_count; i++) {
        const struct cluster_member *member = &state->map->members[i];
        if (strcmp(member->name, own->member.name) != 0 ||
            member->incarnation == own->member.incarnation ||
            box_record_has_ended(own, member->incarnation))
            continue;
        bool has_ended = have_one_address(member, &own->member) ||
                         shared_is_removed(state->shared, member->incarnation) ||
                         (known != NULL && box_record_has_ended(known, member->incarnation)) ||
                         (is_own(own, known) && known->member.incarnation == member->incarnation);
        if (!has_ended)
            return refuse_name(cluster, member,
                               "it still has slots; give this box another name, "
                               "or use shrikectl cluster remove on that one");
        own->ended[BOX_MAX_ENDED - 1] = 0;
        box_record_add_ended(own, member->incarnation);
    }
    if (is_own(own, known) && known->member.incarnation != own->member.incarnation)
        box_record_add_ended(own, known->member.incarnation);
    return true;
}

static bool may_claim(struct cluster *cluster, const struct snapshot *records)
{
    struct snapshot_entry *known = snapshot_next(records, KEY_KNOWN, NULL);
    struct snapshot_entry *live = snapshot_next(records, KEY_LIVE, NULL);
    struct failure *refusal = &cluster->enrolment->refusal;
    struct cluster_state state;
    if ((known != NULL && entry_box(known) == NULL) || (live != NULL && entry_box(live) == NULL))
        return fail_with(refusal,
                         "etcd's record of %s is damaged, or is a later release's; "
                         "upgrade Shrike on this box, or give it another name",
                         cluster->own.member.name);
    if (live != NULL && !is_own(&cluster->own, entry_box(live)))
        return refuse_name(cluster, &entry_box(live)->member, "give this box another name");
    return cluster_state_read(&state, &cluster->mirror.snapshot, refusal) &&
           succeed_namesakes(cluster, &state, entry_box(known));
}

static void on_records(void *context, json_t *reply, const char *error)
{
    struct cluster *cluster = context;
    struct enrolment *enrolment = cluster->enrolment;
    enrolment->is_busy = false;
    if (error != NULL || cluster->lease.id == 0) {
        cluster_stir_later(cluster);
        return;
    }
    struct snapshot records = {.prefix = cluster->prefix};
    snapshot_add_range(&records, etcd_gotten(reply, 0));
    snapshot_add_range(&records, etcd_gotten(reply, 1));
    enrolment->refusal.text[0] = '\0';
    if (may_claim(cluster, &records)) {
        const struct snapshot_entry *live = snapshot_next(&records, KEY_LIVE, NULL);
        json_t *transaction = etcd_transaction();
        etcd_if_revision(transaction, cluster_key(cluster, KEY_LIVE, cluster->own.member.name).text,
                         live != NULL ? live->revision : 0);
        write_records(cluster, transaction, true);
    } else {
        enrolment->refused_ns = clock_monotonic_ns();
    }
    snapshot_clear(&records);
}

static void claim(struct cluster *cluster)
{
    describe_box(cluster);
    const char *name = cluster->own.member.name;
    json_t *transaction = etcd_transaction();
    etcd_then_get(transaction, etcd_range(cluster_key(cluster, KEY_KNOWN, name).text, NULL));
    etcd_then_get(transaction, etcd_range(cluster_key(cluster, KEY_LIVE, name).text, NULL));
    cluster->enrolment->is_busy = true;
    etcd_ask(cluster->etcd, "kv/txn", transaction, ETCD_PATIENCE_MS, on_records, cluster);
}

// Every map changes every box's record. Those that it does not concern take their time, so that
// etcd gets about a thousand such writes a second at most.
static bool can_wait(const struct cluster *cluster, const struct cluster_map *map)
{
    const struct enrolment *enrolment = cluster->enrolment;
    const struct box_record *own = &cluster->own;
    if (map == NULL || own->epoch == enrolment->written_epoch || !own->answers ||
        clock_monotonic_ns() - enrolment->written_ns > map->member_count * NS_PER_MS)
        return false;
    for (unsigned i = 0; own->report != NULL && i < own->report->peer_count; i++) {
        if (own->report->peers[i].silent_ms != 0)
            return false;
    }
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        uint16_t members[PLAN_MAX_MEMBERS];
        const struct slot_plan *plan = &map->slots[slot];
        for (unsigned i = plan->epoch > enrolment->written_epoch ? slot_plan_members(plan, members)
                                                                 : 0;
             i-- > 0;) {
            if (map->members[members[i]].incarnation == own->member.incarnation)
                return false;
        }
    }
    return true;
}

static bool record_differs(const struct box_record *own, bool is_live, json_t *written)
{
    json_t *record = box_record_to_json(own, is_live);
    bool differs = !json_equal(record, written);
    json_decref(record);
    return differs;
}

void enrolment_step(struct cluster *cluster, const struct cluster_state *state)
{
    struct enrolment *enrolment = cluster->enrolment;
    const struct box_record *own = &cluster->own;
    uint64_t now_ns = clock_monotonic_ns();
    if (enrolment->refusal.text[0] != '\0' && cluster->trouble.text[0] == '\0')
        cluster->trouble = enrolment->refusal;
    if (enrolment->lease != cluster->lease.id)
        cluster->is_enrolled = false;
    // A dataplane that has ended has nothing left that etcd could lack.
    if (enrolment->is_busy || cluster->lease.id == 0 || own->member.incarnation == 0 ||
        (!cluster->is_in_step && own->answers))
        return;
    if (!cluster->is_enrolled) {
        if (now_ns - enrolment->refused_ns > RECLAIM_NS)
            claim(cluster);
        return;
    }
    bool writes_known = record_differs(own, false, enrolment->known);
    if (writes_known || now_ns - enrolment->written_ns > REFRESH_NS ||
        (record_differs(own, true, enrolment->live) && !can_wait(cluster, state->map))) {
        json_t *transaction = etcd_transaction();
        etcd_if_lease(transaction, cluster_key(cluster, KEY_LIVE, own->member.name).text,
                      enrolment->lease);
        write_records(cluster, transaction, writes_known);
    }
}

json_t *enrolment_last_words(const struct cluster *cluster)
{
    const struct box_record *own = &cluster->own;
    if (!cluster->is_enrolled || own->role != ROLE_NODE ||
        !box_record_has_ended(own, own->member.incarnation))
        return NULL;
    json_t *transaction = etcd_transaction();
    etcd_if_lease(transaction, cluster_key(cluster, KEY_LIVE, own->member.name).text,
                  cluster->enrolment->lease);
    etcd_then_put_json(transaction, cluster_key(cluster, KEY_KNOWN, own->member.name).text,
                       box_record_to_json(own, false), 0);
    return transaction;
}

void enrolment_start(struct cluster *cluster)
{
    cluster->enrolment = control_allocate(sizeof(*cluster->enrolment));
    identify_box(cluster->control, cluster->own.id);
}

void enrolment_stop(struct cluster *cluster)
{
    json_decref(cluster->enrolment->known);
    json_decref(cluster->enrolment->live);
    free(cluster->enrolment);
}
