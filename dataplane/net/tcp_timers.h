// What a connection does when one of the deadlines in tcp_deadlines.h passes.
#pragma once

#include "net/connection.h"

// Serves a bounded number of connections. The rest stay due.
void tcp_run_timers(struct tcp *tcp);
