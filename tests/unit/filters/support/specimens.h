/* Parameters for each engine, for tests that must hold for all of them. */
#pragma once

#include "filters/filter.h"

struct specimen {
    const char *name;
    struct filter_params params; /* Small, so that a few thousand adds make it grow. */
};

enum { SPECIMEN_COUNT = 7 };

/* Native Bloom filters come twice, once for each width of hash. */
struct specimen specimen_at(size_t index);
