#include "control/daemon/ops.h"

void op_status(struct exchange *exchange)
{
    exchange_forward(exchange);
}
