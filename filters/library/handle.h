/* filters/library/handle.h: what stands behind the public header's filter. */
#pragma once

#include "filters/filter.h"
#include "filters/library/bloomery.h"

_Static_assert((int)BLOOMERY_BLOOM == (int)FILTER_BLOOM &&
                   (int)BLOOMERY_COUNTING == (int)FILTER_COUNTING &&
                   (int)BLOOMERY_CUCKOO == (int)FILTER_CUCKOO,
               "kinds convert by a cast");

struct bloomery_filter {
    struct filter_mem mem;
    struct filter *filter;
};

/* With no filter in it yet; NULL if memory is refused. */
struct bloomery_filter *handle_new(void);
