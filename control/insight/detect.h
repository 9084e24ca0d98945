// The rules that raise findings. docs/insight.md states them for users.
#pragma once

#include "control/insight/ledger.h"

// Looks at the ledger's latest few seconds.
void detect_findings(struct ledger *ledger);
