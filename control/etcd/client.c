#include "control/etcd/client.h"

#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "control/daemon/timer.h"
#include "control/etcd/http_pool.h"

#define CONNECT_MS 1000
#define LOGIN_MS 5000
#define MAX_REPLY ((size_t)256 << 20)
#define MAX_TOKEN 4096
#define HTTP_OK 200
#define HTTP_SERVER_ERROR 500

struct etcd_call {
    LIST_ENTRY(etcd_call) list;
    struct etcd *etcd;
    const char *method;
    char *body;
    unsigned timeout_ms; // 0 for a watch
    etcd_handler *handle;
    void *context;
    unsigned attempts;
    bool has_renewed_token;
    bool is_delivering;
    bool is_cancelled;

    // Of the present attempt. `transfer` is NULL while the call waits for a login.
    CURL *transfer;
    struct curl_slist *headers;
    unsigned endpoint;
    struct evbuffer *input;
    struct timer *delivery; // hands over a watch's messages, outside libcurl's callback
    char error[CURL_ERROR_SIZE];
};

struct etcd {
    struct control *control;
    struct http_pool *pool;
    LIST_HEAD(, etcd_call) calls;
    unsigned endpoint;
    char password[SETTINGS_MAX_PASSWORD + 1];
    bool needs_login;
    char authorization[MAX_TOKEN]; // a header, or empty
    struct etcd_call *login;
};

static void call_send(struct etcd_call *call);

static void end_attempt(struct etcd_call *call)
{
    if (call->transfer != NULL)
        http_pool_remove(call->etcd->pool, call->transfer);
    curl_slist_free_all(call->headers);
    evbuffer_drain(call->input, evbuffer_get_length(call->input));
    call->transfer = NULL;
    call->headers = NULL;
}

static void call_free(struct etcd_call *call)
{
    LIST_REMOVE(call, list);
    end_attempt(call);
    evbuffer_free(call->input);
    timer_free(call->delivery);
    free(call->body);
    free(call);
}

static void call_finish(struct etcd_call *call, json_t *reply, const char *cause)
{
    struct failure failure;
    if (cause != NULL)
        fail_with(&failure, "etcd at %s: %s",
                  call->etcd->control->settings->etcd.urls[call->endpoint], cause);
    etcd_handler *handle = call->handle;
    void *context = call->context;
    call_free(call);
    if (handle != NULL)
        handle(context, reply, cause != NULL ? failure.text : NULL);
}

void etcd_cancel(struct etcd_call *call)
{
    if (call != NULL && call->is_delivering)
        call->is_cancelled = true;
    else if (call != NULL)
        call_free(call);
}

static struct etcd_call *find_waiting(struct etcd *etcd)
{
    struct etcd_call *call;
    LIST_FOREACH (call, &etcd->calls, list) {
        if (call->transfer == NULL && !call->is_cancelled)
            break;
    }
    return call;
}

static void on_login(void *context, json_t *reply, const char *error)
{
    struct etcd *etcd = context;
    etcd->login = NULL;
    const char *token = json_string_value(json_object_get(reply, "token"));
    etcd->authorization[0] = '\0';
    if (token != NULL)
        snprintf(etcd->authorization, MAX_TOKEN, "Authorization: %s", token);
    etcd->needs_login = error != NULL && strstr(error, "authentication is not enabled") == NULL;
    // A handler that asks again starts another login, which the rest then wait for.
    for (struct etcd_call *call; etcd->login == NULL && (call = find_waiting(etcd)) != NULL;) {
        if (!etcd->needs_login) {
            call_send(call);
            continue;
        }
        etcd_handler *handle = call->handle;
        void *asker = call->context;
        call_free(call);
        if (handle != NULL)
            handle(asker, NULL, error);
    }
}

static bool is_login(const struct etcd_call *call)
{
    return call->handle == on_login;
}

// Sends the call again with a new token, if `cause` is that its token has expired.
static bool renew_token(struct etcd_call *call, const char *cause)
{
    static const char *const signs[] = {"invalid auth token", "user name is empty",
                                        "revision of auth store is old"};
    struct etcd *etcd = call->etcd;
    for (size_t i = 0; i < COUNT_OF(signs) && !call->has_renewed_token && !is_login(call); i++) {
        if (etcd->password[0] != '\0' && strstr(cause, signs[i]) != NULL) {
            etcd->needs_login = call->has_renewed_token = true;
            end_attempt(call);
            call_send(call);
            return true;
        }
    }
    return false;
}

// Why a message is a refusal, or NULL.
static const char *refusal_of(json_t *message)
{
    if (!json_is_object(message))
        return "the reply is not JSON; check that this is etcd 3.4 or later, and http or https";
    json_t *error = json_object_get(message, "error");
    if (error != NULL)
        return json_string_value(json_is_object(error) ? json_object_get(error, "message") : error)
                   ?: "the request failed";
    json_t *result = json_object_get(message, "result");
    if (json_is_true(json_object_get(result, "canceled")))
        return json_string_value(json_object_get(result, "cancel_reason"))
                   ?: "the history has been compacted";
    return NULL;
}

static void refuse(struct etcd_call *call, const char *cause)
{
    if (renew_token(call, cause))
        return;
    if (strstr(cause, "user name is empty") != NULL)
        cause = "it wants a login; set etcd-user and etcd-password-file";
    call_finish(call, NULL, cause);
}

// Returns false if that ended this attempt.
static bool deliver_lines(struct etcd_call *call)
{
    size_t length;
    for (char *line; (line = evbuffer_readln(call->input, &length, EVBUFFER_EOL_LF)) != NULL;) {
        json_t *message = json_loadb(line, length, 0, NULL);
        free(line);
        const char *refusal = refusal_of(message);
        if (refusal != NULL) {
            refuse(call, refusal);
            json_decref(message);
            return false;
        }
        call->is_delivering = true;
        call->handle(call->context, json_object_get(message, "result") ?: message, NULL);
        call->is_delivering = false;
        json_decref(message);
        if (call->is_cancelled) {
            call_free(call);
            return false;
        }
    }
    return true;
}

static void on_delivery(void *call)
{
    deliver_lines(call);
}

static size_t on_data(char *data, UNUSED size_t one, size_t size, void *context)
{
    struct etcd_call *call = context;
    if (evbuffer_get_length(call->input) > MAX_REPLY || evbuffer_add(call->input, data, size) != 0)
        return 0;
    if (call->timeout_ms == 0 && memchr(data, '\n', size) != NULL)
        timer_once(call->delivery, 0);
    return size;
}

static void leave_endpoint(struct etcd *etcd, unsigned endpoint)
{
    if (etcd->endpoint == endpoint)
        etcd->endpoint = (endpoint + 1) % etcd->control->settings->etcd.count;
}

static void on_broken(struct etcd_call *call, CURLcode result)
{
    leave_endpoint(call->etcd, call->endpoint);
    long sent = 0;
    curl_easy_getinfo(call->transfer, CURLINFO_REQUEST_SIZE, &sent);
    if (sent == 0 && ++call->attempts < call->etcd->control->settings->etcd.count) {
        end_attempt(call);
        call_send(call);
    } else {
        call_finish(call, NULL, call->error[0] != '\0' ? call->error : curl_easy_strerror(result));
    }
}

static void on_done(void *owner, CURLcode result)
{
    struct etcd_call *call = owner;
    if (call->timeout_ms == 0 && !deliver_lines(call))
        return;
    if (result != CURLE_OK) {
        on_broken(call, result);
        return;
    }
    long status = 0;
    curl_easy_getinfo(call->transfer, CURLINFO_RESPONSE_CODE, &status);
    size_t length = evbuffer_get_length(call->input);
    json_t *reply = json_loadb((char *)evbuffer_pullup(call->input, -1) ?: "", length, 0, NULL);
    const char *refusal =
        call->timeout_ms == 0 && length == 0 ? "the watch ended" : refusal_of(reply);
    if (status >= HTTP_SERVER_ERROR || !json_is_object(reply) ||
        (status == HTTP_OK && refusal != NULL))
        leave_endpoint(call->etcd, call->endpoint);
    if (refusal != NULL)
        refuse(call, refusal);
    else if (status != HTTP_OK || call->timeout_ms == 0)
        call_finish(call, NULL, "the request failed");
    else
        call_finish(call, json_object_get(reply, "result") ?: reply, NULL);
    json_decref(reply);
}

static void set_file(CURL *transfer, CURLoption option, const char *path)
{
    if (path[0] != '\0')
        curl_easy_setopt(transfer, option, path);
}

static void set_options(struct etcd_call *call)
{
    const struct settings *settings = call->etcd->control->settings;
    CURL *transfer = call->transfer;
    char url[2 * SETTINGS_MAX_URL];
    snprintf(url, sizeof(url), "%s/v3/%s", settings->etcd.urls[call->endpoint], call->method);
    curl_easy_setopt(transfer, CURLOPT_URL, url);
    curl_easy_setopt(transfer, CURLOPT_PROXY, ""); // not the environment's
    // A connection for each call: one that falls silent takes no other with it.
    curl_easy_setopt(transfer, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, call->body);
    curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(transfer, CURLOPT_PRIVATE, call);
    curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, call->error);
    curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(transfer, CURLOPT_WRITEDATA, call);
    curl_easy_setopt(transfer, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(transfer, CURLOPT_QUICK_EXIT, 1L); // never wait for a name lookup's thread
    curl_easy_setopt(transfer, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(transfer, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MS);
    curl_easy_setopt(transfer, CURLOPT_TIMEOUT_MS, (long)call->timeout_ms);
    set_file(transfer, CURLOPT_CAINFO, settings->etcd_ca_file);
    if (settings->etcd_ca_file[0] != '\0')
        curl_easy_setopt(transfer, CURLOPT_CAPATH, NULL);
    set_file(transfer, CURLOPT_SSLCERT, settings->etcd_cert_file);
    set_file(transfer, CURLOPT_SSLKEY, settings->etcd_key_file);
}

static void call_send(struct etcd_call *call)
{
    struct etcd *etcd = call->etcd;
    if (etcd->needs_login && !is_login(call)) {
        if (etcd->login == NULL)
            etcd->login =
                etcd_ask(etcd, "auth/authenticate",
                         json_pack("{s:s, s:s}", "name", etcd->control->settings->etcd_user,
                                   "password", etcd->password),
                         LOGIN_MS, on_login, etcd);
        return;
    }
    // A member of etcd that has lost its quorum must refuse, and not keep a watch waiting.
    call->headers = curl_slist_append(NULL, "Grpc-Metadata-hasleader: true");
    call->headers = curl_slist_append(call->headers, "Content-Type: application/json");
    call->headers = curl_slist_append(call->headers, "Expect:");
    if (etcd->authorization[0] != '\0' && !is_login(call))
        call->headers = curl_slist_append(call->headers, etcd->authorization);
    call->endpoint = etcd->endpoint;
    call->error[0] = '\0';
    call->transfer = curl_easy_init();
    CHECK(call->transfer != NULL && call->headers != NULL);
    set_options(call);
    http_pool_add(etcd->pool, call->transfer);
}

struct etcd_call *etcd_ask(struct etcd *etcd, const char *method, json_t *body, unsigned timeout_ms,
                           etcd_handler *handle, void *context)
{
    struct etcd_call *call = control_allocate(sizeof(*call));
    *call = (struct etcd_call){.etcd = etcd,
                               .method = method,
                               .body = json_dumps(body, JSON_COMPACT),
                               .timeout_ms = timeout_ms,
                               .handle = handle,
                               .context = context,
                               .input = evbuffer_new(),
                               .delivery = timer_new(etcd->control, on_delivery, call)};
    CHECK(call->body != NULL && call->input != NULL);
    json_decref(body);
    LIST_INSERT_HEAD(&etcd->calls, call, list);
    call_send(call);
    return call;
}

struct etcd_call *etcd_watch(struct etcd *etcd, json_t *body, etcd_handler *handle, void *context)
{
    return etcd_ask(etcd, "watch", body, 0, handle, context);
}

static bool read_credentials(const struct settings *settings, char *password,
                             struct failure *failure)
{
    const char *files[] = {settings->etcd_ca_file, settings->etcd_cert_file,
                           settings->etcd_key_file};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (files[i][0] != '\0' && access(files[i], R_OK) != 0)
            return fail_with(failure, "cannot read %s: %s", files[i], strerror(errno));
    }
    if (settings->etcd_user[0] == '\0')
        return true;
    if (!settings_read_secret(settings->etcd_password_file, password, failure))
        return false;
    json_t *both = json_pack("[s, s]", settings->etcd_user, password);
    bool is_text = both != NULL;
    json_decref(both);
    return is_text || fail_with(failure, "etcd's user name and password must be UTF-8");
}

struct etcd *etcd_create(struct control *control, struct failure *failure)
{
    struct etcd *etcd = control_allocate(sizeof(*etcd));
    if (!read_credentials(control->settings, etcd->password, failure)) {
        free(etcd);
        return NULL;
    }
    etcd->control = control;
    etcd->needs_login = etcd->password[0] != '\0';
    etcd->pool = http_pool_create(control, on_done);
    return etcd;
}

void etcd_destroy(struct etcd *etcd)
{
    etcd_cancel(etcd->login);
    for (struct etcd_call *call = LIST_FIRST(&etcd->calls), *next; call != NULL; call = next) {
        next = LIST_NEXT(call, list);
        call_finish(call, NULL, "the daemon is stopping");
    }
    http_pool_destroy(etcd->pool);
    free(etcd);
}
