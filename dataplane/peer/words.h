// What proxies and nodes say to each other beyond ordinary commands. The words are a protocol
// between releases. None is in the command table, so only the cluster's own boxes can use them.
//
//   PEER OPEN, PEER JOIN  the handshake: see handshake.h
//   PEER RESUME           ends a run of refusals, and drops the link's transaction and watches
//   PEER EXPECT digest    the slots that the next commands on the whole keyspace must cover
//
// A node that will not run a proxy's request answers NOTHERE, having done nothing. It then refuses
// all on that link until PEER RESUME, so that retries keep a pipeline's order: with BEHIND, if it
// has no other reason.
#pragma once

#define PEER_COMMAND "PEER"
#define PEER_OPEN "OPEN"
#define PEER_JOIN "JOIN"
#define PEER_RESUME "RESUME"
#define PEER_EXPECT "EXPECT"

#define PEER_NOT_HERE "NOTHERE"
#define PEER_BEHIND "BEHIND"

#define ERROR_CROSS_SLOT "CROSSSLOT Keys in request don't hash to the same slot"

// A longer reply starts a run of refusals on a PEER_PROXY link.
#define PEER_LONG_REPLY ((size_t)64 << 10)
