#include "control/etcd/http_pool.h"

#include <stdlib.h>

#include "control/daemon/timer.h"

struct http_pool {
    struct event_base *events;
    CURLM *multi;
    struct timer *timer;
    void (*done)(void *owner, CURLcode result);
};

static void drive(struct http_pool *pool, curl_socket_t socket, int ready)
{
    int count;
    curl_multi_socket_action(pool->multi, socket, ready, &count);
    for (CURLMsg *message; (message = curl_multi_info_read(pool->multi, &count)) != NULL;) {
        char *owner = NULL;
        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &owner);
        pool->done(owner, message->data.result);
    }
}

static void on_ready(evutil_socket_t socket, short what, void *pool)
{
    drive(pool, socket,
          (what & EV_READ ? CURL_CSELECT_IN : 0) | (what & EV_WRITE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(void *pool)
{
    drive(pool, CURL_SOCKET_TIMEOUT, 0);
}

static int watch_socket(UNUSED CURL *transfer, curl_socket_t socket, int what, void *context,
                        void *old_event)
{
    struct http_pool *pool = context;
    if (old_event != NULL)
        event_free(old_event);
    struct event *event = NULL;
    if (what != CURL_POLL_REMOVE) {
        int wanted = (what & CURL_POLL_IN ? EV_READ : 0) | (what & CURL_POLL_OUT ? EV_WRITE : 0);
        event = event_new(pool->events, socket, (short)(wanted | EV_PERSIST), on_ready, pool);
        CHECK(event != NULL);
        event_add(event, NULL);
    }
    curl_multi_assign(pool->multi, socket, event);
    return 0;
}

static int set_timer(UNUSED CURLM *multi, long ms, void *context)
{
    struct http_pool *pool = context;
    if (ms < 0)
        timer_cancel(pool->timer);
    else
        timer_once(pool->timer, (unsigned)ms);
    return 0;
}

struct http_pool *http_pool_create(struct control *control,
                                   void (*done)(void *owner, CURLcode result))
{
    CHECK(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    struct http_pool *pool = control_allocate(sizeof(*pool));
    *pool = (struct http_pool){control->events, curl_multi_init(),
                               timer_new(control, on_timer, pool), done};
    CHECK(pool->multi != NULL);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(pool->multi, CURLMOPT_SOCKETDATA, pool);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(pool->multi, CURLMOPT_TIMERDATA, pool);
    return pool;
}

void http_pool_destroy(struct http_pool *pool)
{
    curl_multi_cleanup(pool->multi);
    timer_free(pool->timer);
    free(pool);
    curl_global_cleanup();
}

void http_pool_add(struct http_pool *pool, CURL *transfer)
{
    CHECK(curl_multi_add_handle(pool->multi, transfer) == CURLM_OK);
}

void http_pool_remove(struct http_pool *pool, CURL *transfer)
{
    curl_multi_remove_handle(pool->multi, transfer);
    curl_easy_cleanup(transfer);
}
