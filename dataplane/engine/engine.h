// A cache node above its transports: one loop and one store for each core.
#pragma once

#include "api/settings.h"
#include "base/transport.h"
#include "engine/role.h"

struct engine;

// The least `budget` that engine_create takes with these settings.
size_t engine_minimum_budget(const struct settings *settings);
// How many connections a core can hold.
size_t engine_clients_per_core(const struct settings *settings);

// Takes all the memory that the engine will ever use, `budget` bytes at most. `transports` has one
// for each core. They and `settings` must outlive the engine.
struct engine *engine_create(struct settings *settings, size_t budget,
                             struct transport *const *transports, struct failure *failure);
// Before engine_run, for every core or for none. The role must outlive the loop.
void engine_set_role(struct engine *engine, unsigned index, struct core_role *role);
// Has each core's role `remap`, and waits for them. From one thread, which is not a core's.
void engine_publish_map(struct engine *engine, const struct cluster_map *old,
                        const struct cluster_map *map);
// Runs one core's loop on the calling thread until engine_stop, then aborts that core's streams.
void engine_run(struct engine *engine, unsigned index);
// The same in parts, for a simulation. A step is one turn of the loop, and true if it found work.
void engine_begin(struct engine *engine, unsigned index);
bool engine_step(struct engine *engine, unsigned index);
void engine_end(struct engine *engine, unsigned index);
// Safe from any thread and from a signal handler.
void engine_stop(struct engine *engine);
// Streams that are still closing hold the engine's buffers, so destroy the transports first.
void engine_destroy(struct engine *engine);
// Once every core and transport has ended: names on standard error any buffers that are still out.
void engine_report_leaks(const struct engine *engine);
