#include "server/base/names.h"

#include <strings.h>

bool names_include(const char *list, struct slice name) {
    for (const char *at = list;; at++) {
        size_t length = strcspn(at, " ");
        bool is_prefix = length > 0 && at[length - 1] == '*';
        if ((is_prefix ? name.len >= length : name.len == length) &&
            strncasecmp(at, name.data, length - is_prefix) == 0)
            return true;
        at += length;
        if (!*at) return false;
    }
}
