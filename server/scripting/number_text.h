/* server/scripting/number_text.h: how a Lua number is spelled when it is passed to a command. */
#pragma once

#include "protocol/slice.h"

enum { NUMBER_TEXT_SIZE = 48 };

/* Byte for byte as Redis 8 spells it, since the text may be a filter's item. It reads back as the
 * same number. `out` has NUMBER_TEXT_SIZE bytes, and the result points into it. */
struct slice number_text(char *out, double number);
