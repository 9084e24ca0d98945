// Maps and reports as bytes, for etcd and the admin socket. Numbers are LEB128 varints, but for
// incarnations and the lineage, which take 8 bytes, the lowest first.
//
//   map     "SHRM" version epoch lineage member_count member... plan...     (a plan for each slot)
//   member  incarnation, 4 or 16, that many bytes of address, port, name length, name
//   plan    flags, map's epoch - plan's epoch, birth, primary, then each member that flags announce
//   flags   bits 0-1: replicas; 2: witness; 3: learner; 4: yielding; 5: leaving; 6: witness_known
//
//   report  "SHRR" version incarnation epoch peer_count slot_count peer... slot...
//   peer    incarnation, silent_ms
//   slot    (slots skipped since the last one) * 4 + progress
#pragma once

#include "api/node_report.h"

#define CLUSTER_ENCODING_VERSION 1

// The caller frees the data.
struct bytes cluster_map_encode(const struct cluster_map *map);
struct bytes node_report_encode(const struct node_report *report);

// Accepts any bytes. After a success, every index is in range, every slot has a primary, and no
// member has two parts in a slot that cluster_map.h rules out. After a failure `map` is garbage.
bool cluster_map_decode(struct bytes encoded, struct cluster_map *map, struct failure *failure);
// Accepts any bytes. The caller frees the result, which is NULL after a failure.
struct node_report *node_report_decode(struct bytes encoded, struct failure *failure);
