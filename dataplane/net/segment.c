#include "net/segment.h"

enum option_kind {
    OPTION_END = 0,
    OPTION_NOTHING = 1,
    OPTION_MSS = 2,
    OPTION_SCALE = 3,
    OPTION_SACK_PERMITTED = 4,
    OPTION_SACK = 5,
    OPTION_TIMESTAMP = 8,
};

#define SACK_BLOCK_SIZE 8
// A smaller one would make each frame mostly header.
#define MIN_MSS 88

static uint32_t load_be32(const char *from)
{
    return rte_be_to_cpu_32(load_u32(from));
}

// Ignores an option of an unknown kind or the wrong size.
static void take_option(struct segment *segment, uint8_t kind, struct bytes value)
{
    const uint8_t *octets = (const uint8_t *)value.data;
    if (kind == OPTION_MSS && value.length == 2) {
        segment->offer.mss = MAX(octets[0] << 8 | octets[1], MIN_MSS);
    } else if (kind == OPTION_SCALE && value.length == 1) {
        segment->offer.scale = MIN(octets[0], TCP_MAX_SCALE); // RFC 7323, 2.3
    } else if (kind == OPTION_SACK_PERMITTED && value.length == 0) {
        segment->offer.sack = true;
    } else if (kind == OPTION_TIMESTAMP && value.length == 8) {
        segment->has_timestamp = true;
        segment->timestamp = load_be32(value.data);
        segment->echo = load_be32(value.data + 4);
    } else if (kind == OPTION_SACK && value.length % SACK_BLOCK_SIZE == 0) {
        segment->sack_count = value.length / SACK_BLOCK_SIZE;
        for (size_t i = 0; i < segment->sack_count; i++) {
            const char *block = value.data + i * SACK_BLOCK_SIZE;
            segment->sacks[i] = (struct seq_range){load_be32(block), load_be32(block + 4)};
        }
    }
}

bool segment_parse_options(struct segment *segment, struct bytes options)
{
    while (options.length > 0 && options.data[0] != OPTION_END) {
        size_t size = 1;
        if (options.data[0] != OPTION_NOTHING) {
            size = options.length >= 2 ? (uint8_t)options.data[1] : 0;
            if (size < 2 || size > options.length)
                return false;
            take_option(segment, options.data[0], (struct bytes){options.data + 2, size - 2});
        }
        options = bytes_after(options, size);
    }
    return true;
}

static void add_word(struct header *header, uint32_t word)
{
    DEBUG_CHECK(header->option_words < TCP_MAX_OPTION_WORDS);
    header->options[header->option_words++] = rte_cpu_to_be_32(word);
}

static void add_padded_start(struct header *header, enum option_kind kind, uint32_t size)
{
    add_word(header, OPTION_NOTHING << 24 | OPTION_NOTHING << 16 | kind << 8 | size);
}

void header_add_offer(struct header *header, struct syn_options offer)
{
    add_word(header, OPTION_MSS << 24 | 4 << 16 | offer.mss);
    if (offer.scale != TCP_NO_SCALE)
        add_word(header, OPTION_NOTHING << 24 | OPTION_SCALE << 16 | 3 << 8 | offer.scale);
    if (offer.sack)
        add_padded_start(header, OPTION_SACK_PERMITTED, 2);
}

void header_add_sacks(struct header *header, const struct seq_range *blocks, unsigned count)
{
    count = MIN(count, (TCP_MAX_OPTION_WORDS - header->option_words - 1U) / 2);
    if (count > 0)
        add_padded_start(header, OPTION_SACK, 2 + count * SACK_BLOCK_SIZE);
    for (unsigned i = 0; i < count; i++) {
        add_word(header, blocks[i].start);
        add_word(header, blocks[i].end);
    }
}

bool header_send(struct iface *iface, const struct header *header)
{
    struct rte_mbuf *frame = iface_new_frame(iface);
    if (frame == NULL)
        return false;
    header_send_with(iface, header, frame, 0, 0, false);
    return true;
}

void segment_refuse(struct iface *iface, const struct segment *segment)
{
    if ((segment->flags & RST) != 0)
        return;
    bool has_ack = (segment->flags & ACK) != 0;
    struct header header = {
        .flow = segment->flow,
        .next_hop = frame_sender(segment->payload.frame),
        .seq = has_ack ? segment->ack : 0,
        .ack = has_ack ? 0 : segment_end(segment),
        .flags = has_ack ? RST : RST | ACK,
    };
    if (header_send(iface, &header))
        COUNT(iface, tcp_resets_sent);
}
