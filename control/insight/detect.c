#include "control/insight/detect.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "api/json_field.h"
#include "control/common/figure.h"
#include "control/insight/report.h"

// Counts below are for a window of this many seconds.
#define WINDOW 5

#define HOT_LEAST_REQUESTS 1000
#define HOT_LEAST_SHARE 0.05
#define HOT_MOST_KEYS 3
// Between neighbours in rank, Zipf's law gives a ratio of 2^alpha at most: 4.3 for the steepest of
// Twitter's clusters.
#define HOT_GAP 8
#define LARGE_BYTES 1000000
#define LARGE_MOST_FINDINGS 5
#define SPIKE_RATIO 4
#define SPIKE_LEAST_RISE 2000
#define SPIKE_BASE_SECONDS 30
#define SPIKE_LEAST_BASE 20 // requests in each of the seconds before
#define CHURN_LEAST_CLOSED 200
#define CHURN_MOST_REQUESTS 100
#define MISSES_LEAST 1000
#define MISSES_BASE_SECONDS 60
#define ERRORS_LEAST 100
#define ERRORS_LEAST_SHARE 0.05

#define COUNT(number) figure_format((double)(number), FIGURE_COUNT).text
#define SIZE(number) figure_format((double)(number), FIGURE_BYTES).text
#define SHARE(part, whole) figure_format((double)(part) / (double)(whole), FIGURE_SHARE).text

struct scene {
    struct ledger *ledger;
    struct digest digest;
    struct window window;
    int seconds;
};

// A piece of a sentence.
struct phrase {
    char text[4 * SUMMARY_MAX_KEY + 4 * SUMMARY_MAX_CLIENT_NAME];
};

static struct phrase client_phrase(const json_t *client)
{
    struct phrase phrase;
    const char *name = field_text(client, "name");
    snprintf(phrase.text, sizeof(phrase.text), name[0] != '\0' ? "%s (%s)" : "%s%s",
             field_text(client, "address"), name);
    return phrase;
}

// A quote in the key is escaped, so that the key cannot pass for the rest of the sentence.
static struct phrase key_phrase(const json_t *row)
{
    struct phrase phrase;
    char *at = stpcpy(phrase.text, "\"");
    for (const char *key = field_text(row, "key");
         *key != '\0' && at <= phrase.text + 4 * SUMMARY_MAX_KEY; key++)
        at = *key == '"' ? stpcpy(at, "\\x22") : mempcpy(at, key, 1);
    stpcpy(at, json_is_true(json_object_get(row, "truncated")) ? "...\"" : "\"");
    return phrase;
}

// Its link carries the requests of many clients, and is not to blame for them.
static bool is_proxy(const struct item_client *client)
{
    return bytes_equal(client->name, BYTES(SUMMARY_PROXY_NAME));
}

static void raise_finding(const struct scene *scene, const struct account *account,
                          struct finding finding)
{
    finding.tenant = report_tenant_name(account);
    if (finding.subject == NULL)
        finding.subject = json_null();
    json_object_set_new(finding.evidence, "seconds", json_integer(scene->seconds));
    findings_raise(&scene->ledger->findings, finding, scene->window.to);
}

static json_t *integer(uint64_t number)
{
    return json_integer((json_int_t)number);
}

// Adds to the evidence the tenant's client that has the most of something, and words it.
static struct phrase blame_client(struct scene *scene, const struct account *account,
                                  enum item_number by, const char *verb, json_t *evidence)
{
    const struct item *worst = NULL;
    struct item_list clients = scene->digest.lists[SUMMARY_CLIENT];
    for (size_t i = 0; i < clients.count; i++) {
        const struct item *client = clients.items[i];
        if (client->account == account && client->numbers[by] > (worst ? worst->numbers[by] : 0))
            worst = client;
    }
    struct phrase phrase = {""};
    if (worst != NULL && !is_proxy(worst->clients)) {
        json_t *row = report_item(worst, &scene->digest.box);
        snprintf(phrase.text, sizeof(phrase.text), " Client %.500s %s the most: %s in %d s.",
                 client_phrase(row).text, verb, COUNT(worst->numbers[by]), scene->seconds);
        json_object_set_new(evidence, "client", row);
    }
    return phrase;
}

static void raise_hot_key(struct scene *scene, const struct item *key, double next)
{
    const struct account *account = key->account;
    uint64_t requests = key->numbers[ITEM_REQUESTS];
    uint64_t all = account->traffic.counters[COUNT_KEY_USES];
    json_t *row = report_item(key, account);
    json_object_set_new(row, "next_key_requests", integer((uint64_t)next));
    struct phrase sender = {" No client stands out."};
    const struct item_client *client = item_client(key);
    if (client != NULL && is_proxy(client))
        sender = (struct phrase){" To see its client, ask a proxy or the whole cluster."};
    else if (client != NULL)
        snprintf(sender.text, sizeof(sender.text), " Client %.500s sent %s of them.",
                 client_phrase(json_object_get(row, "client")).text,
                 SHARE(client->requests, requests));
    json_t *text = json_sprintf("Key %s is hot: it took %s requests in %d s, %s of tenant %s's.%s",
                                key_phrase(row).text, COUNT(requests), scene->seconds,
                                SHARE(requests, all), account->name, sender.text);
    raise_finding(scene, account,
                  (struct finding){FINDING_HOT_KEY, .subject = json_string(field_text(row, "key")),
                                   .text = text, .evidence = row, .strength = (double)requests});
}

// Whether one client sends most of a key, and little else, while other clients are busy too.
static bool is_hammered(const struct scene *scene, const struct item *key)
{
    const struct item_client *sender = key != NULL ? item_client(key) : NULL;
    if (sender == NULL || is_proxy(sender) ||
        sender->requests < key->numbers[ITEM_REQUESTS] * 4 / 5)
        return false;
    const struct item *client = digest_client(&scene->digest, key->account, sender->address);
    return client != NULL && sender->requests >= client->numbers[ITEM_REQUESTS] / 2 &&
           client->numbers[ITEM_REQUESTS] <=
               key->account->traffic.counters[COUNT_REQUESTS] * 9 / 10;
}

// A key is hot if it does not fit the tenant's other keys, however skewed those are.
static void detect_hot_keys(struct scene *scene, const struct account *account)
{
    double least = MAX(HOT_LEAST_REQUESTS,
                       HOT_LEAST_SHARE * (double)account->traffic.counters[COUNT_KEY_USES]);
    // A key that is not listed may have had this many.
    double unlisted = 1 / digest_scale(&scene->digest, account).per_use;
    double counts[ACCOUNT_TOP_KEYS];
    for (size_t i = 0; i < ACCOUNT_TOP_KEYS; i++) {
        const struct item *key = account->top_keys[i];
        counts[i] = MAX(key != NULL ? (double)key->numbers[ITEM_REQUESTS] : 0, unlisted);
    }
    if (account->top_keys[0] == NULL || counts[0] < least)
        return;
    // Under Zipf's law, the first is to the second as the third is to the sixth.
    size_t hot = counts[5] >= 50 && counts[0] >= counts[1] * MAX(4, 2 * counts[2] / counts[5]);
    size_t hammered = 0;
    for (size_t i = 0; i <= HOT_MOST_KEYS; i++) {
        hammered += is_hammered(scene, account->top_keys[i]);
        if (i < HOT_MOST_KEYS && counts[i] >= least && counts[i] >= HOT_GAP * counts[i + 1])
            hot = i + 1;
    }
    for (size_t i = 0; i < HOT_MOST_KEYS && account->top_keys[i] && counts[i] >= least; i++) {
        if (i < hot || (hammered == 1 && is_hammered(scene, account->top_keys[i])))
            raise_hot_key(scene, account->top_keys[i], counts[MAX(hot, i + 1)]);
    }
}

static json_t *word_large_item(const struct item *item, const json_t *row)
{
    const char *tenant = item->account->name;
    if (item->kind == SUMMARY_LARGE_KEY)
        return json_sprintf("Key %s of tenant %s is oversized: the %s takes %s.",
                            key_phrase(row).text, tenant, field_text(row, "type"),
                            SIZE(item->numbers[ITEM_BYTES]));
    return json_sprintf("A reply was oversized: %s%s%s returned %s to client %s of tenant %s.",
                        field_text(row, "command"), item->key.length > 0 ? " on key " : "",
                        item->key.length > 0 ? key_phrase(row).text : "",
                        SIZE(item->numbers[ITEM_BYTES]),
                        client_phrase(json_object_get(row, "client")).text, tenant);
}

static void detect_large(struct scene *scene, enum summary_kind of, enum finding_kind kind)
{
    struct item_list list = digest_sorted(&scene->digest, of, ITEM_BYTES);
    for (size_t i = 0; i < MIN(list.count, LARGE_MOST_FINDINGS); i++) {
        const struct item *item = list.items[i];
        if (item->numbers[ITEM_BYTES] < LARGE_BYTES)
            break;
        json_t *row = report_item(item, item->account);
        raise_finding(scene, item->account,
                      (struct finding){kind, .subject = json_string(field_text(row, "key")),
                                       .text = word_large_item(item, row), .evidence = row,
                                       .strength = (double)item->numbers[ITEM_BYTES]});
    }
}

static int compare_peaks(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

// Only a tenant that has been busy for a while can spike: otherwise its load is just starting.
static void detect_spike(struct scene *scene, const struct account *account,
                         const struct series *series)
{
    int64_t last = scene->window.to - 1;
    uint64_t peak = series_at(series, last).peak;
    uint64_t peaks[SPIKE_BASE_SECONDS];
    size_t count = 0;
    for (; count < SPIKE_BASE_SECONDS && peak >= SPIKE_LEAST_RISE; count++) {
        struct point point = series_at(series, last - 1 - (int64_t)count);
        if (point.counters[COUNT_REQUESTS] < SPIKE_LEAST_BASE)
            break;
        peaks[count] = point.peak;
    }
    if (count < WINDOW)
        return;
    qsort(peaks, count, sizeof(*peaks), compare_peaks);
    uint64_t usual = peaks[count * 3 / 4];
    if (peak < SPIKE_RATIO * usual || peak < usual + SPIKE_LEAST_RISE)
        return;
    json_t *evidence = json_pack("{s:o, s:o, s:I}", "peak_per_second", integer(peak),
                                 "usual_peak_per_second", integer(usual), "time", (json_int_t)last);
    json_t *text = json_sprintf(
        "Traffic spiked: for %d ms or more, tenant %s sent %s requests a second. Its usual peak is "
        "%s.%s",
        SUMMARY_TICK_MS, account->name, COUNT(peak), COUNT(usual),
        blame_client(scene, account, ITEM_REQUESTS, "sent", evidence).text);
    raise_finding(scene, account,
                  (struct finding){FINDING_SPIKE, .text = text, .evidence = evidence,
                                   .strength = (double)peak});
}

// A cache that is filling misses too, but its misses are followed by writes.
static void detect_misses(struct scene *scene, const struct account *account,
                          const struct series *series)
{
    const uint64_t *now = account->traffic.counters;
    uint64_t misses = now[COUNT_MISSES];
    uint64_t reads = misses + now[COUNT_HITS];
    if (misses < MISSES_LEAST)
        return;
    struct point before =
        series_sum(series, scene->window.from - MISSES_BASE_SECONDS, scene->window.from);
    uint64_t reads_before = before.counters[COUNT_MISSES] + before.counters[COUNT_HITS];
    double share = (double)misses / (double)reads;
    double share_before = (double)before.counters[COUNT_MISSES] / (double)MAX(reads_before, 1);
    bool has_risen = reads_before >= MISSES_LEAST && share >= MAX(0.5, share_before + 0.3);
    if (!has_risen && (share < 0.9 || now[COUNT_KEY_USES] >= reads + misses / 4))
        return;
    json_t *evidence =
        json_pack("{s:o, s:o, s:o}", "misses", integer(misses), "reads", integer(reads),
                  "earlier_miss_rate", report_ratio(before.counters[COUNT_MISSES], reads_before));
    json_t *text =
        json_sprintf("A storm of misses: %s of tenant %s's %s reads in %d s found no key, %s%s.%s",
                     SHARE(misses, reads), account->name, COUNT(reads), scene->seconds,
                     has_risen ? "up from " : "and few were followed by a write",
                     has_risen ? SHARE(share_before, 1) : "",
                     blame_client(scene, account, ITEM_REQUESTS, "sent", evidence).text);
    raise_finding(scene, account,
                  (struct finding){FINDING_MISSES, .text = text, .evidence = evidence,
                                   .strength = (double)misses});
}

static void detect_errors(struct scene *scene, const struct account *account)
{
    uint64_t errors = account->traffic.counters[COUNT_ERRORS];
    uint64_t requests = MAX(account->traffic.counters[COUNT_REQUESTS], errors);
    if (errors < ERRORS_LEAST || (double)errors < ERRORS_LEAST_SHARE * (double)requests)
        return;
    json_t *evidence =
        json_pack("{s:o, s:o}", "errors", integer(errors), "requests", integer(requests));
    json_t *text =
        json_sprintf("A storm of errors: %s of tenant %s's %s requests in %d s failed.%s",
                     SHARE(errors, requests), account->name, COUNT(requests), scene->seconds,
                     blame_client(scene, account, ITEM_ERRORS, "had", evidence).text);
    raise_finding(scene, account,
                  (struct finding){FINDING_ERRORS, .text = text, .evidence = evidence,
                                   .strength = (double)errors});
}

static void raise_limit(struct scene *scene, const struct account *account, const char *limit,
                        uint64_t value, enum summary_counter effect, json_t *text)
{
    uint64_t count = account->traffic.counters[effect];
    json_t *evidence = json_pack("{s:s, s:o, s:o}", "limit", limit, "value", integer(value),
                                 report_counter_names[effect], integer(count));
    raise_finding(scene, account,
                  (struct finding){FINDING_TENANT_LIMIT, .subject = json_string(limit),
                                   .text = text, .evidence = evidence, .strength = (double)count});
}

static void detect_limits(struct scene *scene, const struct account *account)
{
    const uint64_t *counters = account->traffic.counters;
    uint64_t rate = account->gauges[GAUGE_RATE_LIMIT];
    uint64_t memory = account->gauges[GAUGE_MEMORY_LIMIT];
    uint64_t connections = account->gauges[GAUGE_CONNECTION_LIMIT];
    if (rate > 0 && counters[COUNT_THROTTLED] > 0)
        raise_limit(scene, account, "rate", rate, COUNT_THROTTLED,
                    json_sprintf("Tenant %s is at its rate limit of %s a second: %s of its "
                                 "requests had to wait in %d s.",
                                 account->name, COUNT(rate), COUNT(counters[COUNT_THROTTLED]),
                                 scene->seconds));
    // With eviction off, writes are refused instead.
    enum summary_counter loss = counters[COUNT_EVICTIONS] > 0 ? COUNT_EVICTIONS : COUNT_ERRORS;
    if (memory > 0 && account->gauges[GAUGE_MEMORY] >= memory / 10 * 9 && counters[loss] > 0)
        raise_limit(scene, account, "memory", memory, loss,
                    json_sprintf("Tenant %s is at %s %s: %s of its %s in %d s.", account->name,
                                 scene->ledger->has_quota_shares
                                     ? "this node's share of its memory quota,"
                                     : "its memory quota of",
                                 SIZE(memory), COUNT(counters[loss]),
                                 loss == COUNT_EVICTIONS ? "keys were evicted" : "requests failed",
                                 scene->seconds));
    // A wrong password counts as a refusal too.
    if (connections > 0 && counters[COUNT_CONNECTIONS_REFUSED] > 0 &&
        account->gauges[GAUGE_CONNECTIONS] + counters[COUNT_CONNECTIONS_OPENED] >= connections)
        raise_limit(scene, account, "connections", connections, COUNT_CONNECTIONS_REFUSED,
                    json_sprintf("Tenant %s is at its limit of %s connections: %s logins were "
                                 "refused in %d s.",
                                 account->name, COUNT(connections),
                                 COUNT(counters[COUNT_CONNECTIONS_REFUSED]), scene->seconds));
}

// A pool that is filling opens many connections too, but keeps them.
static void detect_churn(struct scene *scene, const struct account *account,
                         const struct series *series)
{
    uint64_t opened = account->traffic.counters[COUNT_CONNECTIONS_OPENED];
    uint64_t before = series_at(series, scene->window.from - 1).connections;
    uint64_t kept = account->gauges[GAUGE_CONNECTIONS];
    kept -= MIN(kept, before);
    if (opened < CHURN_LEAST_CLOSED + kept || opened < 2 * kept)
        return;
    // Requests of the tenant's long-lived clients say nothing of the short-lived ones.
    uint64_t requests = account->traffic.counters[COUNT_REQUESTS];
    struct item_list clients = scene->digest.lists[SUMMARY_CLIENT];
    size_t busy = 0;
    for (size_t i = 0; i < clients.count; i++)
        busy += clients.items[i]->account == account &&
                clients.items[i]->numbers[ITEM_REQUESTS] >= CHURN_MOST_REQUESTS;
    if (2 * busy > opened)
        return;
    json_t *evidence =
        json_pack("{s:o, s:o, s:o}", "connections_opened", integer(opened), "connections",
                  integer(account->gauges[GAUGE_CONNECTIONS]), "requests", integer(requests));
    struct phrase host = {""};
    struct item_list openers = digest_sorted(&scene->digest, SUMMARY_OPENER, ITEM_REQUESTS);
    if (openers.count > 0) {
        json_t *row = report_item(openers.items[0], account);
        snprintf(host.text, sizeof(host.text), " Host %s opened the most on this box: %s.",
                 field_text(row, "address"), COUNT(openers.items[0]->numbers[ITEM_REQUESTS]));
        json_object_set_new(evidence, "host", row);
    }
    json_t *text = json_sprintf(
        "Connection churn: tenant %s opened %s connections in %d s, and has %s open now.%s",
        account->name, COUNT(opened), scene->seconds, COUNT(account->gauges[GAUGE_CONNECTIONS]),
        host.text);
    raise_finding(scene, account,
                  (struct finding){FINDING_CHURN, .text = text, .evidence = evidence,
                                   .strength = (double)opened});
}

void detect_findings(struct ledger *ledger)
{
    struct scene scene = {.ledger = ledger};
    struct intake intake = {.skipped_kinds = 1U << SUMMARY_UNIQUES | 1U << SUMMARY_LATENCY};
    scene.window = ledger_read(ledger, ledger->latest, WINDOW, &intake, &scene.digest);
    scene.seconds = (int)(scene.window.to - scene.window.from);
    digest_find_top_keys(&scene.digest);
    // Findings are listed as they are raised, and any number of tenants may be at their limits.
    for (size_t i = 0; i < ledger->tenant_count; i++)
        detect_hot_keys(&scene, digest_account(&scene.digest, ledger->tenants[i]->name));
    detect_large(&scene, SUMMARY_REPLY, FINDING_LARGE_REPLY);
    detect_large(&scene, SUMMARY_LARGE_KEY, FINDING_LARGE_KEY);
    for (size_t i = 0; i < ledger->tenant_count; i++) {
        const struct tenant_book *book = ledger->tenants[i];
        const struct account *account = digest_account(&scene.digest, book->name);
        detect_spike(&scene, account, &book->by_second);
        detect_misses(&scene, account, &book->by_second);
        detect_errors(&scene, account);
        detect_churn(&scene, account, &book->by_second);
    }
    for (size_t i = 0; i < ledger->tenant_count; i++)
        detect_limits(&scene, digest_account(&scene.digest, ledger->tenants[i]->name));
    digest_clear(&scene.digest);
}
