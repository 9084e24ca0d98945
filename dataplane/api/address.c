#include "api/address.h"

#include <netdb.h>
#include <stdio.h>

#include "base/decimal.h"

static bool number_parse(const char *text, int64_t most, int64_t *number)
{
    return decimal_parse(bytes_of_text(text), number) && *number >= 0 && *number <= most;
}

// Returns the port's text, or NULL if there is none.
static const char *split_host(const char *text, struct bytes *host)
{
    const char *bracket = strchr(text, ']');
    if (text[0] == '[' && bracket != NULL && (bracket[1] == ':' || bracket[1] == '\0')) {
        *host = (struct bytes){text + 1, (size_t)(bracket - text) - 1};
        return bracket[1] == ':' ? bracket + 2 : NULL;
    }
    const char *colon = strchr(text, ':');
    if (colon == NULL || colon != strrchr(text, ':')) {
        *host = bytes_of_text(text);
        return NULL;
    }
    *host = (struct bytes){text, (size_t)(colon - text)};
    return colon + 1;
}

bool endpoint_parse(const char *text, uint16_t default_port, union endpoint *endpoint,
                    struct failure *failure)
{
    struct bytes host;
    const char *port_text = split_host(text, &host);
    int64_t port = default_port;
    if (port_text != NULL && !number_parse(port_text, UINT16_MAX, &port))
        return fail_with(failure, "'%s' is not a port; use 0 to 65535", port_text);

    char name[NI_MAXHOST];
    snprintf(name, sizeof(name), "%.*s", (int)host.length, host.data);
    // The resolver would read a lone number, such as a port, as an address.
    if (name[strspn(name, "0123456789")] == '\0')
        return fail_with(failure, "'%s' names no host; write HOST:PORT, as in 127.0.0.1:6379",
                         text);

    struct addrinfo *found;
    int error = getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (error != 0)
        return fail_with(failure, "cannot resolve '%s': %s", name, gai_strerror(error));
    // For a name with both kinds of address, such as localhost, clients try IPv4.
    const struct addrinfo *chosen = found;
    for (const struct addrinfo *other = found->ai_next; other != NULL; other = other->ai_next) {
        if (chosen->ai_family != AF_INET && other->ai_family == AF_INET)
            chosen = other;
    }
    *endpoint = (union endpoint){0};
    memcpy(endpoint, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    if (endpoint->any.sa_family == AF_INET6)
        endpoint->v6.sin6_port = htons((uint16_t)port);
    else
        endpoint->v4.sin_port = htons((uint16_t)port);
    return true;
}

void endpoint_format(const union endpoint *endpoint, char text[ENDPOINT_MAX_TEXT])
{
    char host[INET6_ADDRSTRLEN];
    if (endpoint->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &endpoint->v6.sin6_addr, host, sizeof(host));
        snprintf(text, ENDPOINT_MAX_TEXT, "[%s]:%u", host, endpoint_port(endpoint));
    } else {
        inet_ntop(AF_INET, &endpoint->v4.sin_addr, host, sizeof(host));
        snprintf(text, ENDPOINT_MAX_TEXT, "%s:%u", host, endpoint_port(endpoint));
    }
}

bool endpoint_is_loopback(const union endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&endpoint->v6.sin6_addr);
    return ntohl(endpoint->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool subnet_parse(const char *text, struct subnet *subnet, struct failure *failure)
{
    const char *slash = strchrnul(text, '/');
    char host[INET_ADDRSTRLEN + 1];
    snprintf(host, sizeof(host), "%.*s", (int)(slash - text), text);
    struct in_addr address;
    if (inet_pton(AF_INET, host, &address) != 1)
        return fail_with(failure, "'%s' is not an IPv4 address", text);
    int64_t prefix = 32;
    if (*slash == '/' && !number_parse(slash + 1, 32, &prefix))
        return fail_with(failure, "'%s' needs a prefix length from 0 to 32 after the slash", text);
    *subnet = (struct subnet){address, (unsigned)prefix};
    return true;
}
