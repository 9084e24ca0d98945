// The node's tenants, by number.
#pragma once

#include "api/tenant.h"
#include "base/lock.h"
#include "commands/session.h"

#define TENANT_NONE TENANT_MAX_COUNT

struct server;
struct settings;

struct key_totals {
    uint64_t hits;
    uint64_t misses;
    uint64_t expired;
    uint64_t evicted;
};

struct tenant {
    // The admin thread changes these while it holds every store and the table's lock.
    struct tenant_spec spec;     // its name is empty if the number is free
    _Atomic uint64_t rate;       // as in `spec`, for those who hold neither
    _Atomic uint32_t rate_epoch; // rises after `rate` changes
    _Atomic bool is_read_only;

    // Guarded by the table's lock. See tenant_adopt.
    bool is_guest;
    uint64_t adopted_ns;

    _Alignas(CACHE_LINE) _Atomic uint64_t sessions; // the number is not reused until there are none
    _Atomic uint64_t connections;                   // the sessions that are not exempt
    _Atomic uint64_t logins;
    _Atomic uint64_t throttled;
    _Atomic uint64_t refused;
    _Atomic uint64_t refused_logins;
    _Atomic uint64_t paid_until_ns; // see engine/throttle.h
};

struct tenant_table {
    struct lock lock;                   // no other is taken while it is held
    unsigned count;                     // without `default`
    uint16_t by_name[TENANT_MAX_COUNT]; // their numbers, in the order of their names
    _Atomic unsigned numbers_used;      // none from here on ever had a tenant
    unsigned quota_slots;               // of SLOT_COUNT: this node's share of each quota
    _Atomic bool is_default_open;       // to a session that has given no password
    struct key_totals of_removed;
    uint64_t logins_of_removed;
    struct tenant all[TENANT_MAX_COUNT];
};

// Counts are since the tenant was added.
struct tenant_usage {
    uint64_t memory;
    uint64_t memory_limit; // this node's share
    uint64_t keys;
    uint64_t connections;
    uint64_t hits;
    uint64_t misses;
    uint64_t expired;
    uint64_t evicted;
    uint64_t logins;
    uint64_t throttled;      // requests that waited for the rate limit
    uint64_t refused;        // requests, for the quota, for being read-only, or for the rate on UDP
    uint64_t refused_logins; // for the connection limit or a wrong password
};

void tenants_init(struct server *server);
// With no password of its own, the default user is open only by --no-auth, or on a node that has
// no tenants and that other machines cannot reach.
bool default_may_be_open(const struct settings *settings, unsigned tenant_count);
// Whether it is neither open nor has a password, so that only tenants can log in.
bool default_is_shut(const struct server *server);

// A tenant's number, `default`'s too, or TENANT_NONE. Hold any store, or the table's lock.
unsigned tenant_find(const struct tenant_table *table, struct bytes name);
// Where in `by_name` that name is, or belongs.
unsigned tenant_place(const struct tenant_table *table, struct bytes name);

// Another node may send keys of a tenant before this one is told of it. They are kept under a
// guest: a number that tenant_find does not give, until a list of tenants has that name and
// generation. Returns the guest, which may be new, or TENANT_NONE if there is no number for it.
// Hold any store, and not the table's lock.
unsigned tenant_adopt(struct tenant_table *table, struct bytes name, uint64_t generation,
                      uint64_t now_ns);
// That guest, or else the first free number, or else TENANT_NONE. Hold the table's lock.
unsigned tenant_number_for(const struct tenant_table *table, struct bytes name,
                           uint64_t generation);

// Any thread may call these two. The first returns false if the number is free.
bool tenant_identify(struct tenant_table *table, unsigned number, struct tenant_spec *spec);
struct tenant_usage tenant_usage(const struct server *server, unsigned number);
// Of all tenants since the start. All stores are held.
struct key_totals server_key_totals(const struct server *server);

// Authenticates a session, with no password. False, with no change, at the connection limit. The
// store of the session's core is held. If its tenant changes, the caller drops its watches.
bool session_enter_tenant(struct server *server, struct session *session, unsigned number,
                          bool is_exempt);
// Makes it a session that has not authenticated.
void session_leave_tenant(struct server *server, struct session *session);
