/* server/storage/import/mirror/foreign.h: Redis's commands for types that we lack. */
#pragma once

#include "server/storage/import/mirror/order.h"

/* Passes over a command that no rule names, and notes the key that it writes. It fails if the
 * command may have changed a key that is copied. */
bool order_skip(const struct order *order);
