#include "control/insight/ledger.h"

#include <stdlib.h>
#include <sys/param.h>

#include "control/common/allocate.h"

#define COARSE_STEP 30
// A core's 32-bit counts hold this long, at ten times the rate that a core reaches.
#define LONGEST_INTERVAL 30
// A collection is late by this much at most while the dataplane is well.
#define LATEST_LAG 2

struct ledger *ledger_create(void)
{
    struct ledger *ledger = control_allocate(sizeof(*ledger));
    series_init(&ledger->by_second, 1, ARCHIVE_SECONDS);
    return ledger;
}

static void close_book(struct tenant_book *book)
{
    series_free(&book->by_second);
    series_free(&book->by_half_minute);
    free(book);
}

void ledger_destroy(struct ledger *ledger)
{
    for (size_t i = 0; i < ledger->tenant_count; i++)
        close_book(ledger->tenants[i]);
    for (size_t i = 0; i < SETTINGS_MAX_CORES; i++)
        free(ledger->largest[i].data);
    archive_clear(&ledger->archive);
    findings_clear(&ledger->findings);
    series_free(&ledger->by_second);
    free(ledger->gauges.data);
    free(ledger);
}

// Each argument points at a pointer to a book, or to a name, with which a book starts.
static int compare_books(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

struct tenant_book *ledger_tenant(const struct ledger *ledger, const char *name)
{
    struct tenant_book **found = bsearch(&name, ledger->tenants, ledger->tenant_count,
                                         sizeof(struct tenant_book *), compare_books);
    return found != NULL ? *found : NULL;
}

// The tenants that exist are those that have gauges.
static void update_books(struct ledger *ledger, const struct digest *digest)
{
    size_t count = 0;
    for (size_t i = 0; i < ledger->tenant_count; i++) {
        const struct account *account = digest_account(digest, ledger->tenants[i]->name);
        if (account != NULL && account->has_gauges)
            ledger->tenants[count++] = ledger->tenants[i];
        else
            close_book(ledger->tenants[i]);
    }
    ledger->tenant_count = count;
    for (size_t i = 0; i < digest->account_count && count < TENANT_MAX_COUNT; i++) {
        const struct account *account = digest->accounts[i];
        if (!account->has_gauges || ledger_tenant(ledger, account->name) != NULL)
            continue;
        struct tenant_book *book = ledger->tenants[count++] = control_allocate(sizeof(*book));
        memcpy(book->name, account->name, sizeof(book->name));
        series_init(&book->by_second, 1, LEDGER_FINE_SECONDS);
        series_init(&book->by_half_minute, COARSE_STEP, ARCHIVE_SECONDS);
    }
    ledger->tenant_count = count;
    qsort(ledger->tenants, count, sizeof(struct tenant_book *), compare_books);
}

static void add_traffic(struct ledger *ledger, struct window window, struct digest *digest,
                        bool has_ticks)
{
    traffic_add(&ledger->total, &digest->box.traffic);
    series_add(&ledger->by_second, window.from, window.to, &digest->box, has_ticks);
    for (size_t i = 0; i < ledger->tenant_count; i++) {
        struct tenant_book *book = ledger->tenants[i];
        const struct account *account = digest_account(digest, book->name);
        traffic_add(&book->total, &account->traffic);
        series_add(&book->by_second, window.from, window.to, account, has_ticks);
        series_add(&book->by_half_minute, window.from, window.to, account, has_ticks);
    }
    archive_add(&ledger->archive, window.from, window.to, digest);
}

void ledger_add(struct ledger *ledger, int64_t from_ms, int64_t to_ms, struct bytes summaries)
{
    struct digest digest = {0};
    digest_absorb(&digest, summaries, &(struct intake){0});
    free(ledger->gauges.data);
    ledger->gauges = digest_encode(&digest, ~(1U << SUMMARY_GAUGES), 0, BYTES(""));
    update_books(ledger, &digest);

    struct window window = {.to = (to_ms + 500) / 1000};
    window.from = MIN((from_ms + 500) / 1000, window.to - 1);
    if (window.to - window.from <= LONGEST_INTERVAL)
        add_traffic(ledger, window, &digest,
                    to_ms - from_ms <= (int64_t)(SUMMARY_TICK_COUNT - 1) * SUMMARY_TICK_MS);
    else
        window.from = window.to;
    digest_clear(&digest);
    ledger->since = ledger->since == 0 ? window.from : MIN(ledger->since, window.from);
    ledger->latest = window.to;
}

void ledger_set_largest(struct ledger *ledger, unsigned core, struct bytes summary)
{
    struct summary *kept = &ledger->largest[core];
    free(kept->data);
    *kept = (struct summary){control_allocate(summary.length + 1), summary.length};
    memcpy(kept->data, summary.data, summary.length);
}

const struct series *ledger_series(const struct ledger *ledger, const char *tenant,
                                   unsigned seconds)
{
    if (tenant == NULL)
        return &ledger->by_second;
    const struct tenant_book *book = ledger_tenant(ledger, tenant);
    return seconds <= LEDGER_FINE_SECONDS ? &book->by_second : &book->by_half_minute;
}

int64_t ledger_now(const struct ledger *ledger, int64_t now_ms)
{
    return MAX(ledger->latest, now_ms / 1000 - LATEST_LAG);
}

struct window ledger_read(const struct ledger *ledger, int64_t to, unsigned seconds,
                          const struct intake *intake, struct digest *digest)
{
    int64_t from = archive_read(&ledger->archive, to - seconds, digest, intake);
    digest_absorb(digest, summary_bytes(ledger->gauges), intake);
    for (size_t i = 0; i < SETTINGS_MAX_CORES; i++)
        digest_absorb(digest, summary_bytes(ledger->largest[i]), intake);
    return (struct window){ledger->since != 0 ? MAX(from, ledger->since) : to, to};
}

size_t ledger_bytes(const struct ledger *ledger)
{
    size_t points = ledger->by_second.length;
    for (size_t i = 0; i < ledger->tenant_count; i++)
        points += ledger->tenants[i]->by_second.length + ledger->tenants[i]->by_half_minute.length;
    size_t bytes = sizeof(*ledger) + archive_bytes(&ledger->archive) + ledger->gauges.length +
                   points * sizeof(struct point);
    for (size_t i = 0; i < SETTINGS_MAX_CORES; i++)
        bytes += ledger->largest[i].length;
    return bytes;
}
