// The rules that raise findings. docs/insight.md states them for users.
#pragma once

#include "control/insight/ledger.h"

// Looks at the ledger's latest few seconds. It is called after each ledger_add.
void detect_findings(struct ledger *ledger);
