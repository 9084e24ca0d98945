// ICMP (RFC 792): answers echoes, and passes "unreachable" on to the connection that it quotes.
#pragma once

#include "net/connection.h"

bool icmp_input(struct tcp *tcp, const struct packet *packet);
