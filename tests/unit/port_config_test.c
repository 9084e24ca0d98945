// Port set-up for NICs that are not at hand, as DPDK 22.11's drivers describe them.
#include <net/if.h>
#include <sys/param.h>

#include "base/random.h"
#include "drivers/port_config.h"
#include "tests/unit/unit.h"

#define FLOWS 500

struct model {
    const char *driver;
    uint8_t key_size;
    uint16_t table_size;
    uint16_t claimed_queues;
    uint16_t reachable_queues; // by RSS
    bool needs_vlan_filter;
};

static const struct model models[] = {
    {"mlx5_pci", 40, 512, 1024, 512, false}, {"net_ice", 52, 2048, 256, 256, false},
    {"net_ice", 52, 512, 64, 64, false},     {"net_i40e", 52, 512, 320, 64, false},
    {"net_ixgbe", 40, 128, 64, 16, false},   {"net_ena", 40, 128, 32, 32, false},
    {"net_iavf", 52, 64, 256, 16, true},     {"net_ixgbe_vf", 40, 64, 4, 4, true},
    {"net_virtio", 40, 128, 2, 2, true},
};

struct trial {
    struct port_plan plan;
    struct port_config config;
    struct net_steering steering;
    struct failure failure;
};

static bool trial_run(struct trial *trial, const struct model *model, unsigned cores,
                      struct net_config stack)
{
    struct rte_eth_dev_info info = {
        .driver_name = model->driver,
        .dev_flags = &(uint32_t){RTE_ETH_DEV_INTR_LSC},
        .max_mtu = 8000,
        .max_rx_queues = model->claimed_queues,
        .max_tx_queues = model->claimed_queues,
        .hash_key_size = model->key_size,
        .flow_type_rss_offloads = RTE_ETH_RSS_IP | RTE_ETH_RSS_TCP | RTE_ETH_RSS_UDP,
        .rx_offload_capa = RTE_ETH_RX_OFFLOAD_CHECKSUM | RTE_ETH_RX_OFFLOAD_VLAN_FILTER,
    };
    assert_true(port_plan_make(&trial->plan, "any", &stack, cores, 0, &trial->failure));
    trial->plan.is_pci = true;
    net_steering_init(&trial->steering, cores, 0);
    return port_config_make(&trial->config, &trial->plan, &info, &trial->steering, &trial->failure);
}

// The hash as a NIC computes it: for each bit that is set, the 32 bits of the key from there on.
static uint32_t toeplitz(const uint8_t *key, const uint8_t flow[NET_FLOW_SIZE])
{
    uint32_t hash = 0;
    for (unsigned bit = 0; bit < 8 * NET_FLOW_SIZE; bit++) {
        if ((flow[bit / 8] << (bit % 8) & 0x80) != 0)
            hash ^= (uint32_t)(rte_be_to_cpu_64(load_u64(key + bit / 8)) >> (32 - bit % 8));
    }
    return hash;
}

static void check_flows(const struct model *model, unsigned cores)
{
    struct trial trial;
    assert_true(trial_run(&trial, model, cores, (struct net_config){.mtu = 1500}));
    uint16_t queues = trial.config.queue_count;
    assert_int_equal(queues, MIN(cores, model->reachable_queues));
    const struct rte_eth_rss_conf *rss = &trial.config.device.rx_adv_conf.rss_conf;
    assert_int_equal(rss->rss_key_len, model->key_size);
    struct port_table table;
    assert_true(port_table_make(&table, model->table_size, queues, &trial.steering));

    uint64_t random = cores;
    for (unsigned i = 0; i < FLOWS; i++) {
        uint64_t words[] = {random_next(&random), random_next(&random)};
        const uint8_t *flow = (const uint8_t *)words;
        unsigned entry = toeplitz(rss->rss_key, flow) % model->table_size;
        unsigned owner =
            net_steer_flow(&trial.steering, words[0], words[0] >> 32, words[1], words[1] >> 16);
        const struct rte_eth_rss_reta_entry64 *group =
            &table.groups[entry / RTE_ETH_RETA_GROUP_SIZE];
        assert_int_equal(group->mask, UINT64_MAX);
        assert_int_equal(group->reta[entry % RTE_ETH_RETA_GROUP_SIZE], owner % queues);
    }
}

TEST(test_the_nic_puts_each_flow_on_its_owners_queue)
{
    static const unsigned core_counts[] = {2, 3, 16, 31, SETTINGS_MAX_CORES};
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        for (size_t k = 0; k < COUNT_OF(core_counts); k++)
            check_flows(&models[i], core_counts[k]);
    }
}

TEST(test_only_drivers_that_need_them_get_a_vlan_filter_or_dropping_queues)
{
    for (const struct model *model = models; model < models + COUNT_OF(models); model++) {
        for (uint16_t vlan = 0; vlan <= 1; vlan++) {
            struct trial trial;
            assert_true(
                trial_run(&trial, model, 2, (struct net_config){.vlan = vlan, .mtu = 1500}));
            bool filters = vlan != 0 && model->needs_vlan_filter;
            assert_int_equal(trial.config.device.rxmode.offloads,
                             RTE_ETH_RX_OFFLOAD_CHECKSUM |
                                 (filters ? RTE_ETH_RX_OFFLOAD_VLAN_FILTER : 0));
            assert_int_equal(trial.config.rx_queue.rx_drop_en,
                             strcmp(model->driver, "net_ixgbe") == 0);
        }
    }
}

// No port is asked to scatter. Intel's round a buffer down to kilobytes, and allow for two tags.
TEST(test_a_frame_fits_one_buffer_and_the_pool_fills_every_ring)
{
    for (uint16_t mtu = NET_MIN_MTU; mtu <= 9000; mtu++) {
        struct port_plan plan;
        assert_true(port_plan_make(&plan, "any", &(struct net_config){.mtu = mtu}, 4, 0,
                                   &(struct failure){0}));
        unsigned room = RTE_ALIGN_FLOOR(plan.frame_room - RTE_PKTMBUF_HEADROOM, 1024);
        assert_true(room >= mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN + 2U * RTE_VLAN_HLEN);
        assert_true(plan.frame_count >
                    4U * (plan.kind->rx_descriptors + plan.kind->tx_descriptors));
    }
}

TEST(test_an_mtu_above_the_nics_is_refused)
{
    struct trial trial;
    assert_false(trial_run(&trial, models, 1, (struct net_config){.mtu = 9000}));
    assert_non_null(strstr(trial.failure.text, "8000 at most"));
}

// Loopback plays the kernel's side of a bifurcated NIC. Its address is only read.
TEST(test_a_port_may_not_cut_off_an_address_of_the_kernel)
{
    struct port_plan plan = {.is_pci = true, .address = {htonl(0x0a000005)}};
    struct failure failure;
    assert_true(port_plan_check_sharing(&plan, 0, &failure));
    assert_false(port_plan_check_sharing(&plan, if_nametoindex("lo"), &failure));
    assert_non_null(strstr(failure.text, "127.0.0.1"));
    plan.address.s_addr = htonl(INADDR_LOOPBACK);
    assert_true(port_plan_check_sharing(&plan, if_nametoindex("lo"), &failure));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_nic_puts_each_flow_on_its_owners_queue),
        cmocka_unit_test(test_only_drivers_that_need_them_get_a_vlan_filter_or_dropping_queues),
        cmocka_unit_test(test_a_frame_fits_one_buffer_and_the_pool_fills_every_ring),
        cmocka_unit_test(test_an_mtu_above_the_nics_is_refused),
        cmocka_unit_test(test_a_port_may_not_cut_off_an_address_of_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
