// shrike-gen's command line.
#pragma once

#include "api/settings.h"
#include "tests/bench/pcap_writer.h"
#include "tests/bench/presets.h"

struct options {
    struct settings network; // the flags that are the same as shrike's
    const char *server;
    struct load_plan plan;
    struct workload_spec spec;
    struct preset_options preset;
    bool preload;
    bool preload_only;
    bool json;
    bool quiet;

    bool respond;
    uint64_t reply_size;

    struct pcap_plan pcap;
    const char *source;
    const char *source_mac;
    const char *server_mac;
};

enum settings_outcome options_load(struct options *options, int argc, char **argv,
                                   struct failure *failure);
