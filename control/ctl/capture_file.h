// A pcap file that only its owner can read.
#pragma once

#include <pcap/pcap.h>

#include "base/failure.h"

// Writes the file's header. "-" is standard output. A file or link at `path` is replaced, never
// written through, so that nobody who could read it, or has it open, gets the packets.
pcap_dumper_t *capture_file_open(pcap_t *format, const char *path, struct failure *failure);
