#include "net/tcp_secrets.h"

enum purpose {
    FOR_SEQ,
    FOR_TIMESTAMP,
    FOR_PORT,
    FOR_COOKIE
};

static const uint16_t cookie_mss[8] = {88, 536, 1200, 1360, 1410, 1460, 4056, 8960};

static uint32_t keyed_hash(const struct tcp_secrets *secrets, enum purpose purpose, union flow flow,
                           uint64_t detail, uint64_t period)
{
    const uint64_t input[] = {flow.key, detail, period << 8 | purpose};
    unsigned char hash[crypto_shorthash_siphash24_BYTES];
    crypto_shorthash_siphash24(hash, (const unsigned char *)input, sizeof(input), secrets->key);
    return load_u32(hash);
}

uint32_t secret_initial_seq(const struct tcp_secrets *secrets, union flow flow, uint64_t now_us)
{
    return keyed_hash(secrets, FOR_SEQ, flow, 0, 0) + (uint32_t)(now_us / 4);
}

uint32_t secret_timestamp_offset(const struct tcp_secrets *secrets, union flow flow)
{
    return keyed_hash(secrets, FOR_TIMESTAMP, flow, 0, 0);
}

uint32_t secret_port_offset(const struct tcp_secrets *secrets, union flow flow)
{
    return keyed_hash(secrets, FOR_PORT, flow, 0, 0);
}

static uint32_t seal(const struct tcp_secrets *secrets, union flow flow, uint32_t peer_seq,
                     uint8_t offer, uint64_t period)
{
    return keyed_hash(secrets, FOR_COOKIE, flow, (uint64_t)peer_seq << 8 | offer, period) << 8 |
           offer;
}

uint32_t cookie_make(const struct tcp_secrets *secrets, const struct segment *syn, uint64_t now_us)
{
    unsigned size = COUNT_OF(cookie_mss) - 1;
    while (size > 0 && cookie_mss[size] > syn->offer.mss)
        size--;
    uint8_t offer = size << 5 | syn->offer.scale << 1 | syn->offer.sack;
    return seal(secrets, syn->flow, syn->seq, offer, now_us / COOKIE_PERIOD_US);
}

bool cookie_check(const struct tcp_secrets *secrets, const struct segment *ack, uint64_t now_us,
                  struct syn_options *offer)
{
    uint32_t cookie = ack->ack - 1;
    uint8_t bits = (uint8_t)cookie;
    uint64_t period = now_us / COOKIE_PERIOD_US;
    *offer = (struct syn_options){cookie_mss[bits >> 5], bits >> 1 & 0xf, bits & 1};
    return cookie == seal(secrets, ack->flow, ack->seq - 1, bits, period) ||
           cookie == seal(secrets, ack->flow, ack->seq - 1, bits, period - 1);
}
