// Keys belong to slots, and slots to cores and nodes.
#pragma once

#include "base/bytes.h"

#define SLOT_COUNT 16384

// Keys that have the same non-empty `{tag}` share a slot.
unsigned slot_of_key(struct bytes key);
