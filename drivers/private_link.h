// A veth pair that joins this machine's kernel to a DPDK port. Its addresses are in 127/8, so no
// other machine can reach it.
//
//   client -> kernel, 127.77.0.1 -> shrike0 === shrike0-port -> DPDK, 127.77.0.2
#pragma once

#include "api/address.h"

#define PRIVATE_LINK_PORT_END "shrike0-port"

struct private_link {
    int lock_fd;
};

// The port's address.
struct subnet private_link_address(void);
// Replaces a link that a killed node left behind. Fails, and harms nothing, if its node is alive.
bool private_link_create(struct private_link *link, uint16_t mtu, struct failure *failure);
void private_link_destroy(struct private_link *link);
