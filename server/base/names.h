/* server/base/names.h: constant lists of names, written as one string with a space between them. */
#pragma once

#include "protocol/slice.h"

/* In any letter case. An entry that ends in '*' stands for every longer name that starts so. The
 * list "" holds the empty name. */
bool names_include(const char *list, struct slice name);
