// Network addresses as users write them.
#pragma once

#include <arpa/inet.h>

#include "base/failure.h"
#include "base/transport.h"

#define ENDPOINT_MAX_TEXT (INET6_ADDRSTRLEN + sizeof("[]:65535"))

struct subnet {
    struct in_addr address; // host bits are kept: 10.0.0.5/24 names both a host and its subnet
    unsigned prefix;
};

// Reads HOST:PORT or [IPV6]:PORT. HOST may be a name. Without a port, takes `default_port`.
bool endpoint_parse(const char *text, uint16_t default_port, union endpoint *endpoint,
                    struct failure *failure);
void endpoint_format(const union endpoint *endpoint, char text[ENDPOINT_MAX_TEXT]);
bool endpoint_is_loopback(const union endpoint *endpoint);

// Whether it is 0.0.0.0 or [::], which stand for every address of the machine.
static inline bool endpoint_is_any(const union endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET6 ? IN6_IS_ADDR_UNSPECIFIED(&endpoint->v6.sin6_addr)
                                               : endpoint->v4.sin_addr.s_addr == INADDR_ANY;
}

static inline socklen_t endpoint_size(const union endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET6 ? sizeof(endpoint->v6) : sizeof(endpoint->v4);
}

static inline uint16_t endpoint_port(const union endpoint *endpoint)
{
    return ntohs(endpoint->any.sa_family == AF_INET6 ? endpoint->v6.sin6_port
                                                     : endpoint->v4.sin_port);
}

// Reads ADDRESS/PREFIX. A lone address has the prefix 32.
bool subnet_parse(const char *text, struct subnet *subnet, struct failure *failure);

// In network byte order.
static inline uint32_t subnet_mask(struct subnet subnet)
{
    return htonl((uint32_t)(UINT64_C(0xffffffff) << (32 - subnet.prefix)));
}

static inline bool subnet_contains(struct subnet subnet, struct in_addr address)
{
    return ((subnet.address.s_addr ^ address.s_addr) & subnet_mask(subnet)) == 0;
}
