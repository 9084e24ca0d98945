// The daemon's HTTP server: a JSON API, Prometheus metrics, a health check and the page.
#include <errno.h>
#include <stdlib.h>
#include <sys/queue.h>

#include <event2/buffer.h>
#include <event2/keyvalq_struct.h>
#include <event2/listener.h>

#include "base/decimal.h"
#include "control/daemon/exchange.h"
#include "control/daemon/timer.h"
#include "control/web/connections.h"
#include "control/web/guard.h"
#include "control/web/routes.h"

#define MAX_HEADERS_SIZE (16 << 10)
#define IDLE_SECONDS 30
#define PATIENCE_MS 3000
// A request may outlive its connection.
#define MAX_JOBS (2 * CONNECTIONS_MAX)

struct job;

struct job_part {
    struct job *job;
    struct exchange *exchange; // NULL once it has replied
};

// A request that waits for its route's ops.
struct job {
    LIST_ENTRY(job) link;
    struct web *web;
    struct evhttp_request *request;
    const struct route *route;
    struct timer *deadline;
    unsigned awaited;
    struct job_part parts[ROUTE_MAX_OPS];
    json_t *replies[ROUTE_MAX_OPS];
};

struct web {
    struct control *control;
    struct evhttp *http;
    struct connections connections;
    LIST_HEAD(, job) jobs;
    unsigned job_count;
    // The one that goes with the address, whatever is reloaded.
    char token[SETTINGS_MAX_PASSWORD + 1];
    char url[ENDPOINT_MAX_TEXT + sizeof("http:///")];
};

static void answer(struct evhttp_request *request, int status, const char *content_type)
{
    evhttp_add_header(evhttp_request_get_output_headers(request), "Content-Type", content_type);
    // evhttp would send it.
    if (evhttp_request_get_command(request) == EVHTTP_REQ_HEAD)
        evbuffer_drain(evhttp_request_get_output_buffer(request), SIZE_MAX);
    evhttp_send_reply(request, status, NULL, NULL);
}

static void refuse(struct evhttp_request *request, int status, const char *reason)
{
    json_t *body = message_failure(reason);
    route_write_json(body, evhttp_request_get_output_buffer(request));
    json_decref(body);
    answer(request, status, CONTENT_JSON);
}

// Answers with the replies that have come.
static void job_finish(void *context)
{
    struct job *job = context;
    for (unsigned i = 0; i < ROUTE_MAX_OPS; i++) {
        if (job->parts[i].exchange != NULL) {
            job->parts[i].exchange->handle = NULL;
            job->replies[i] = message_failure("the dataplane does not answer");
        }
    }
    int status = job->route->write(job->replies, evhttp_request_get_output_buffer(job->request));
    answer(job->request, status, job->route->content_type);
    for (unsigned i = 0; i < ROUTE_MAX_OPS; i++)
        json_decref(job->replies[i]);
    timer_free(job->deadline);
    LIST_REMOVE(job, link);
    job->web->job_count--;
    free(job);
}

static void job_step(struct job *job)
{
    if (--job->awaited == 0)
        job_finish(job);
}

static void on_reply(void *context, const struct message *reply)
{
    struct job_part *part = context;
    part->exchange = NULL;
    part->job->replies[part - part->job->parts] = json_incref(reply->body);
    job_step(part->job);
}

static void job_start(struct web *web, struct evhttp_request *request, const struct route *route,
                      json_t *query)
{
    struct job *job = control_allocate(sizeof(*job));
    *job = (struct job){.web = web, .request = request, .route = route, .awaited = 1};
    LIST_INSERT_HEAD(&web->jobs, job, link);
    web->job_count++;
    job->deadline = timer_new(web->control, job_finish, job);
    timer_once(job->deadline, PATIENCE_MS);
    for (unsigned i = 0; i < ROUTE_MAX_OPS && route->ops[i] != NULL; i++) {
        json_t *body = json_copy(query);
        json_object_set_new(body, "op", json_string(route->ops[i]));
        struct job_part *part = &job->parts[i];
        *part =
            (struct job_part){job, exchange_open(web->control, body, BYTES(""), on_reply, part)};
        job->awaited++;
        exchange_run(part->exchange);
    }
    job_step(job);
}

// Only insight's three parameters reach an op.
static bool query_read(struct evhttp_request *request, json_t *query, struct failure *failure)
{
    const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    struct evkeyvalq pairs;
    if (evhttp_parse_query_str(text != NULL ? text : "", &pairs) != 0)
        return fail_with(failure, "write the query as name=value&name=value");
    static const char *const names[] = {"tenant", "seconds", "top"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = evhttp_find_header(&pairs, names[i]);
        if (value == NULL)
            continue;
        int64_t number;
        bool is_number = i > 0 && decimal_parse(bytes_of_text(value), &number);
        json_object_set_new(query, names[i],
                            is_number ? json_integer(number)
                                      : json_safe_text(bytes_of_text(value)));
    }
    evhttp_clear_headers(&pairs);
    return true;
}

static void on_request(struct evhttp_request *request, void *context)
{
    struct web *web = context;
    guard_add_headers(request);
    const char *reason;
    int status = guard_check(request, web->token, &reason);
    const struct route *route =
        route_find(evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request)));
    json_t *query = json_object();
    struct failure failure;
    if (status != HTTP_OK) {
        refuse(request, status, reason);
    } else if (route == NULL) {
        refuse(request, HTTP_NOTFOUND, "no such path; try /, /health, /metrics or /api/insight");
    } else if (route->file != NULL) {
        evbuffer_add_reference(evhttp_request_get_output_buffer(request), route->file,
                               route->file_end - route->file, NULL, NULL);
        answer(request, HTTP_OK, route->content_type);
    } else if (!query_read(request, query, &failure)) {
        refuse(request, HTTP_BADREQUEST, failure.text);
    } else if (web->job_count == MAX_JOBS) {
        refuse(request, HTTP_SERVUNAVAIL, "too many requests are waiting");
    } else {
        job_start(web, request, route, query);
    }
    json_decref(query);
}

static struct evconnlistener *listen_on(struct control *control, const union endpoint *endpoint)
{
    return evconnlistener_new_bind(control->events, NULL, NULL,
                                   LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC |
                                       LEV_OPT_REUSEABLE,
                                   CONNECTIONS_MAX, &endpoint->any, (int)endpoint_size(endpoint));
}

static bool web_start(struct control *control, struct failure *failure)
{
    const struct settings *settings = control->settings;
    if (!settings_has_http(settings))
        return true;
    union endpoint endpoint = settings->http_endpoint;
    struct evconnlistener *listener = listen_on(control, &endpoint);
    bool is_default = settings->http[0] == '\0';
    if (listener == NULL && is_default) { // another node of this machine has the port
        endpoint.v4.sin_port = 0;
        listener = listen_on(control, &endpoint);
    }
    if (listener == NULL && is_default) {
        control_log("there is no HTTP server: 127.0.0.1: %s", strerror(errno));
        return true;
    }
    if (listener == NULL)
        return fail_with(failure, "cannot serve HTTP on %s: %s", settings->http, strerror(errno));

    struct web *web = control->web = control_allocate(sizeof(*web));
    web->control = control;
    memcpy(web->token, settings->http_token, sizeof(web->token));
    web->http = evhttp_new(control->events);
    CHECK(web->http != NULL && evhttp_bind_listener(web->http, listener) != NULL);
    evhttp_set_allowed_methods(web->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(web->http, MAX_HEADERS_SIZE);
    evhttp_set_max_body_size(web->http, 0);
    evhttp_set_timeout(web->http, IDLE_SECONDS);
    evhttp_set_gencb(web->http, on_request, web);
    connections_limit(&web->connections, web->http);

    char address[ENDPOINT_MAX_TEXT];
    getsockname(evconnlistener_get_fd(listener), &endpoint.any, &(socklen_t){sizeof(endpoint)});
    endpoint_format(&endpoint, address);
    snprintf(web->url, sizeof(web->url), "http://%s/", address);
    control->http_url = web->url;
    return true;
}

static void web_stop(struct control *control)
{
    struct web *web = control->web;
    if (web == NULL)
        return;
    for (struct job *job = LIST_FIRST(&web->jobs), *next; job != NULL; job = next) {
        next = LIST_NEXT(job, link);
        job_finish(job);
    }
    evhttp_free(web->http);
    free(web);
    control->web = NULL;
    control->http_url = NULL;
}

const struct control_module web_module = {.start = web_start, .stop = web_stop};
