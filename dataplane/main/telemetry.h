// Shrike's counters on DPDK's telemetry socket, which dpdk-telemetry.py and its relatives read.
#pragma once

struct server;

void telemetry_publish(const struct server *server);
// On return, no request reads the server or its transports.
void telemetry_withdraw(void);
