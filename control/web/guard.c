#include "control/web/guard.h"

#include <sodium.h>

#include "api/settings.h"

static const char *header_of(struct evhttp_request *request, const char *name)
{
    const char *value = evhttp_find_header(evhttp_request_get_input_headers(request), name);
    return value != NULL ? value : "";
}

// Digests have one length, so the time tells nothing of the token's.
static bool is_token(struct bytes offered, const char *token)
{
    unsigned char theirs[crypto_generichash_BYTES];
    unsigned char ours[crypto_generichash_BYTES];
    crypto_generichash(theirs, sizeof(theirs), (const void *)offered.data, offered.length, NULL, 0);
    crypto_generichash(ours, sizeof(ours), (const void *)token, strlen(token), NULL, 0);
    return sodium_memcmp(theirs, ours, sizeof(ours)) == 0;
}

// Programs send it as a bearer token. A browser sends it as the password of any user.
static bool has_token(struct evhttp_request *request, const char *token)
{
    const char *header = header_of(request, "Authorization");
    struct bytes scheme = {header, strcspn(header, " ")};
    const char *value = header + scheme.length + strspn(header + scheme.length, " ");
    if (bytes_are_word(scheme, "bearer"))
        return is_token(bytes_of_text(value), token);
    char pair[2 * SETTINGS_MAX_PASSWORD];
    size_t length;
    if (!bytes_are_word(scheme, "basic") ||
        sodium_base642bin((unsigned char *)pair, sizeof(pair), value, strlen(value), NULL, &length,
                          NULL, sodium_base64_VARIANT_ORIGINAL) != 0)
        return false;
    const char *colon = memchr(pair, ':', length);
    return colon != NULL &&
           is_token(bytes_after((struct bytes){pair, length}, colon + 1 - pair), token);
}

// A site can point its own name at 127.0.0.1, but the browser still sends that name. Any port will
// do, for the sake of tunnels.
static bool names_loopback(struct evhttp_request *request)
{
    const char *host = evhttp_request_get_host(request);
    if (host == NULL) // only programs leave it out
        return true;
    union endpoint address = {.any.sa_family = AF_INET};
    if (inet_pton(AF_INET, host, &address.v4.sin_addr) == 1)
        return endpoint_is_loopback(&address);
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0;
}

// Another site could not read the answer, but could still make the daemon work. It may link here.
static bool is_from_another_site(struct evhttp_request *request)
{
    const char *site = header_of(request, "Sec-Fetch-Site");
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    bool is_link = strcmp(header_of(request, "Sec-Fetch-Dest"), "document") == 0 && path != NULL &&
                   strcmp(path, "/") == 0;
    return !is_link && (strcmp(site, "cross-site") == 0 || strcmp(site, "same-site") == 0);
}

int guard_check(struct evhttp_request *request, const char *token, const char **reason)
{
    if (is_from_another_site(request)) {
        *reason = "another site may not ask this server";
        return HTTP_FORBIDDEN;
    }
    if (token[0] == '\0' && !names_loopback(request)) {
        *reason = "use localhost or 127.0.0.1 as the host, or set http-token-file";
        return HTTP_FORBIDDEN;
    }
    if (token[0] != '\0' && !has_token(request, token)) {
        evhttp_add_header(evhttp_request_get_output_headers(request), "WWW-Authenticate",
                          "Basic realm=\"Shrike\", charset=\"UTF-8\"");
        *reason = "give the token of http-token-file, as a bearer token or as the password";
        return HTTP_UNAUTHORIZED;
    }
    return HTTP_OK;
}

void guard_add_headers(struct evhttp_request *request)
{
    static const char *const headers[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
        {"Cross-Origin-Opener-Policy", "same-origin"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"X-Content-Type-Options", "nosniff"},
        {"X-Frame-Options", "DENY"},
        {"Referrer-Policy", "no-referrer"},
        {"Cache-Control", "no-store"},
    };
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        evhttp_add_header(evhttp_request_get_output_headers(request), headers[i][0], headers[i][1]);
}
