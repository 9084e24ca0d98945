// Lanes that each hold one datagram. Its ID is a serial number above the lane's number.
#include "tests/bench/load_state.h"

static void on_datagram(struct stream_handler *handler, struct bytes payload,
                        const struct datagram_peer *from)
{
    struct load *load = CONTAINER_OF(handler, struct load, handler);
    uint64_t id = payload.length > DATAGRAM_ID_SIZE ? load_u64(payload.data) : 0;
    uint64_t number = id % LOAD_MAX_IN_FLIGHT;
    // A duplicate, or an answer that came after its request was counted as lost.
    if (id == 0 || number >= load->lane_count || load->lanes[number].datagram_id != id)
        return;
    struct lane *lane = &load->lanes[number];
    lane->datagram_id = 0;
    memcpy(load->server.next_hop, from->next_hop, sizeof(from->next_hop));
    load_take_replies(load, lane, bytes_after(payload, DATAGRAM_ID_SIZE));
    if (lane->answered != lane->sent)
        load_fail(load, "a datagram lacks some of its replies%s%s",
                  load->result->wrong_replies > 0 ? ": " : "", load->result->first_wrong.text);
}

void datagram_lanes_init(struct load *load)
{
    const struct sockaddr_in *server = &load->plan->server.v4;
    load->server = (struct datagram_peer){.address = server->sin_addr, .port = server->sin_port};
    load->handler.datagram = on_datagram;
    if (load->plan->udp)
        load->started_count = load->ready_count = load->lane_count;
}

void datagram_lanes_expire(struct load *load, uint64_t before_ns)
{
    for (uint32_t i = 0; i < load->lane_count; i++) {
        struct lane *lane = &load->lanes[i];
        if (lane->datagram_id == 0 || lane->datagram_sent_ns >= before_ns)
            continue;
        lane->datagram_id = 0;
        lane->answered++;
        load->settled++;
        load->result->lost++;
        load_give_credit(load, lane);
    }
}

bool datagram_lane_send(struct load *load, struct lane *lane, const struct request *request)
{
    size_t capacity;
    char *payload = load->transport->ops->datagram_begin(load->transport, &load->server, &capacity);
    if (payload == NULL)
        return false;
    size_t length = DATAGRAM_ID_SIZE + request->pattern->length;
    if (length > capacity) {
        load->transport->ops->datagram_end(load->transport, 0);
        load_fail(load, "a request takes %zu bytes and a datagram holds %zu; raise --mtu", length,
                  capacity);
        return false;
    }
    lane->datagram_id = (load->sent + 1) * LOAD_MAX_IN_FLIGHT + (lane - load->lanes);
    lane->datagram_sent_ns = load->now_ns;
    store_u64(payload, lane->datagram_id);
    workload_write(load->workload, request, payload + DATAGRAM_ID_SIZE);
    load->transport->ops->datagram_end(load->transport, length);
    return true;
}
