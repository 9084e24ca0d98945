// Each kind of value, to and from text.
#include <ctype.h>
#include <inttypes.h>
#include <sched.h>
#include <stdarg.h>
#include <stdlib.h>

#include "api/setting.h"
#include "base/decimal.h"

#define LIST_SEPARATORS ", \t"

void setting_list_append(char *text, const char *format, ...)
{
    size_t length = strlen(text);
    if (length > 0)
        text[length++] = ',';
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + length, SETTINGS_MAX_VALUE - length, format, arguments);
    va_end(arguments);
}

bool setting_list_next(const char **list, char item[SETTINGS_MAX_VALUE])
{
    *list += strspn(*list, LIST_SEPARATORS);
    size_t length = strcspn(*list, LIST_SEPARATORS);
    snprintf(item, SETTINGS_MAX_VALUE, "%.*s", (int)length, *list);
    *list += length;
    return length > 0;
}

static bool text_parse(UNUSED const struct setting *setting, void *field, const char *text,
                       UNUSED struct failure *failure)
{
    snprintf(field, SETTINGS_MAX_VALUE, "%s", text);
    return true;
}

static void text_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    snprintf(text, SETTINGS_MAX_VALUE, "%s", (const char *)field);
}

static bool switch_parse(UNUSED const struct setting *setting, void *field, const char *text,
                         struct failure *failure)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *(bool *)field = i % 2 == 1;
            return true;
        }
    }
    return fail_with(failure, "'%s' is neither yes nor no", text);
}

static void switch_format(const struct setting *setting, const void *field, char *text)
{
    text_format(setting, *(const bool *)field ? "yes" : "no", text);
}

static bool number_parse(const struct setting *setting, void *field, const char *text,
                         struct failure *failure)
{
    int64_t number;
    if (!decimal_parse(bytes_of_text(text), &number) || number < setting->least ||
        number > setting->most)
        return fail_with(failure, "'%s' is not a whole number from %" PRId64 " to %" PRId64, text,
                         setting->least, setting->most);
    *(int64_t *)field = number;
    return true;
}

static void number_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    snprintf(text, SETTINGS_MAX_VALUE, "%" PRId64, *(const int64_t *)field);
}

static bool live_number_parse(const struct setting *setting, void *field, const char *text,
                              struct failure *failure)
{
    int64_t number = 0;
    if (!number_parse(setting, &number, text, failure))
        return false;
    *(_Atomic int64_t *)field = number;
    return true;
}

static void live_number_format(const struct setting *setting, const void *field, char *text)
{
    int64_t number = *(const _Atomic int64_t *)field;
    number_format(setting, &number, text);
}

// 0 for an unknown unit.
static uint64_t unit_size(const char *unit)
{
    static const char prefixes[] = "kmgt";
    if (*unit == '\0' || strcasecmp(unit, "b") == 0)
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    const char *rest = unit + 1;
    if (prefix == NULL ||
        (*rest != '\0' && strcasecmp(rest, "b") != 0 && strcasecmp(rest, "ib") != 0))
        return 0;
    return KB << (10 * (prefix - prefixes));
}

bool size_parse(const char *text, uint64_t *size, struct failure *failure)
{
    char *end;
    double amount = strtod(text, &end);
    bool is_plain = end > text && end == text + strspn(text, "0123456789.");
    double bytes = amount * (double)unit_size(end + strspn(end, " \t"));
    if (!is_plain || unit_size(end + strspn(end, " \t")) == 0 || bytes >= 0x1p62)
        return fail_with(failure, "'%s' is not a size; write it as 512mb or 2gb", text);
    *size = (uint64_t)bytes;
    return true;
}

static bool bounded_size_parse(const struct setting *setting, void *field, const char *text,
                               struct failure *failure)
{
    uint64_t size = 0;
    if (!size_parse(text, &size, failure))
        return false;
    if (size < (uint64_t)setting->least || size > (uint64_t)setting->most)
        return fail_with(failure, "'%s' is out of range; use %" PRIu64 "mb to %" PRIu64 "gb", text,
                         (uint64_t)setting->least / MB, (uint64_t)setting->most / GB);
    *(uint64_t *)field = size;
    return true;
}

static bool live_size_parse(const struct setting *setting, void *field, const char *text,
                            struct failure *failure)
{
    int64_t size = 0;
    if (!bounded_size_parse(setting, &size, text, failure))
        return false;
    *(_Atomic int64_t *)field = size;
    return true;
}

static bool policy_parse(UNUSED const struct setting *setting, void *field, const char *text,
                         struct failure *failure)
{
    bool evict = strcasecmp(text, "allkeys-lru") == 0;
    if (!evict && strcasecmp(text, "noeviction") != 0)
        return fail_with(failure, "'%s' is not a policy; use allkeys-lru or noeviction", text);
    *(_Atomic bool *)field = evict;
    return true;
}

static void policy_format(const struct setting *setting, const void *field, char *text)
{
    text_format(setting, *(const _Atomic bool *)field ? "allkeys-lru" : "noeviction", text);
}

static bool cpu_range_parse(const char *item, int64_t *first, int64_t *last)
{
    const char *dash = strchrnul(item, '-');
    return decimal_parse((struct bytes){item, (size_t)(dash - item)}, first) &&
           decimal_parse(bytes_of_text(*dash == '-' ? dash + 1 : item), last) && *first <= *last &&
           *last < CPU_SETSIZE;
}

// Reads 0,1 or 2-5,8.
static bool core_list_parse(const char *text, struct core_list *cores, struct failure *failure)
{
    struct core_list list = {0};
    char item[SETTINGS_MAX_VALUE];
    for (const char *rest = text; setting_list_next(&rest, item) || list.count == 0;) {
        int64_t first;
        int64_t last;
        if (!cpu_range_parse(item, &first, &last))
            return fail_with(failure, "'%s' is not a list of CPUs; write it as 0,1 or 2-5", text);
        for (int64_t cpu = first; cpu <= last; cpu++) {
            if (list.count == SETTINGS_MAX_CORES)
                return fail_with(failure, "'%s' has over %d cores", text, SETTINGS_MAX_CORES);
            list.cpus[list.count++] = (unsigned)cpu;
        }
    }
    *cores = list;
    return true;
}

static bool cores_parse(UNUSED const struct setting *setting, void *field, const char *text,
                        struct failure *failure)
{
    return core_list_parse(text, field, failure);
}

static void cores_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    const struct core_list *cores = field;
    for (unsigned i = 0; i < cores->count; i++)
        setting_list_append(text, "%u", cores->cpus[i]);
}

static bool is_unicast(struct in_addr address)
{
    uint32_t first_byte = ntohl(address.s_addr) >> 24;
    return first_byte != 0 && first_byte < 224;
}

static bool host_parse(UNUSED const struct setting *setting, void *field, const char *text,
                       struct failure *failure)
{
    struct subnet host;
    if (!subnet_parse(text, &host, failure))
        return false;
    if (strchr(text, '/') == NULL)
        return fail_with(failure, "'%s' lacks its prefix length; write it as %s/24", text, text);
    uint32_t host_bits = host.address.s_addr & ~subnet_mask(host);
    bool names_subnet = host.prefix < 31 && (host_bits == 0 || host_bits == ~subnet_mask(host));
    if (!is_unicast(host.address) || names_subnet)
        return fail_with(failure, "'%s' is not one host's address; write it as 10.0.0.5/24", text);
    *(struct subnet *)field = host;
    return true;
}

static void subnet_append(char *text, struct subnet subnet)
{
    char host[INET_ADDRSTRLEN];
    inet_ntop(AF_INET, &subnet.address, host, sizeof(host));
    setting_list_append(text, "%s/%u", host, subnet.prefix);
}

static void host_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    const struct subnet *host = field;
    if (host->address.s_addr != 0)
        subnet_append(text, *host);
}

static bool gateway_parse(UNUSED const struct setting *setting, void *field, const char *text,
                          struct failure *failure)
{
    struct in_addr address;
    if (inet_pton(AF_INET, text, &address) != 1 || !is_unicast(address))
        return fail_with(failure, "'%s' is not a router's IPv4 address", text);
    *(struct in_addr *)field = address;
    return true;
}

static void gateway_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    if (((const struct in_addr *)field)->s_addr != 0)
        inet_ntop(AF_INET, field, text, SETTINGS_MAX_VALUE);
}

static bool subnets_parse(UNUSED const struct setting *setting, void *field, const char *text,
                          struct failure *failure)
{
    struct subnet_list list = {0};
    char item[SETTINGS_MAX_VALUE];
    while (setting_list_next(&text, item)) {
        if (list.count == SETTINGS_MAX_SUBNETS)
            return fail_with(failure, "list %d subnets at most", SETTINGS_MAX_SUBNETS);
        if (!subnet_parse(item, &list.subnets[list.count++], failure))
            return false;
    }
    *(struct subnet_list *)field = list;
    return true;
}

static void subnets_format(UNUSED const struct setting *setting, const void *field, char *text)
{
    const struct subnet_list *list = field;
    for (unsigned i = 0; i < list->count; i++)
        subnet_append(text, list->subnets[i]);
}

static bool constant_parse(const struct setting *setting, UNUSED void *field, const char *text,
                           struct failure *failure)
{
    return strcasecmp(text, setting->initial) == 0 ||
           fail_with(failure, "Shrike supports only '%s'", setting->initial);
}

static void constant_format(const struct setting *setting, UNUSED const void *field, char *text)
{
    text_format(setting, setting->initial, text);
}

const struct setting_type setting_text = {text_parse, text_format};
const struct setting_type setting_switch = {switch_parse, switch_format};
const struct setting_type setting_number = {number_parse, number_format};
const struct setting_type setting_live_number = {live_number_parse, live_number_format};
const struct setting_type setting_size = {bounded_size_parse, number_format};
const struct setting_type setting_live_size = {live_size_parse, live_number_format};
const struct setting_type setting_policy = {policy_parse, policy_format};
const struct setting_type setting_cores = {cores_parse, cores_format};
const struct setting_type setting_host = {host_parse, host_format};
const struct setting_type setting_gateway = {gateway_parse, gateway_format};
const struct setting_type setting_subnets = {subnets_parse, subnets_format};
const struct setting_type setting_constant = {constant_parse, constant_format};
