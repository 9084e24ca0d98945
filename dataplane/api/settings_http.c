// The rules between the settings of the daemon's HTTP server.
#include "api/setting.h"

#define MIN_TOKEN 16

bool settings_check_http(struct settings *settings, struct failure *failure)
{
    if (!settings_has_http(settings))
        return true;
    const char *address = settings->http[0] != '\0' ? settings->http : "127.0.0.1";
    struct failure cause;
    if (!endpoint_parse(address, SETTINGS_HTTP_PORT, &settings->http_endpoint, &cause))
        return fail_with(failure, "--http: %s", cause.text);
    if (settings->http_token_file[0] == '\0')
        return endpoint_is_loopback(&settings->http_endpoint) ||
               fail_with(failure,
                         "--http %s would show keys to other machines; add --http-token-file, made "
                         "with: head -c 32 /dev/urandom | base64 > FILE",
                         address);
    if (!settings_read_secret(settings->http_token_file, settings->http_token, failure))
        return false;
    return strlen(settings->http_token) >= MIN_TOKEN ||
           fail_with(failure, "the token in %s is under %d bytes long; use a longer one",
                     settings->http_token_file, MIN_TOKEN);
}
