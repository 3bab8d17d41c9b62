#include "tests/unit/filters/support/checked_mem.h"

#include <stdbool.h>

#include "tests/unit/filters/support/unit.h"

static bool admit(struct checked_mem *mem, size_t gain) {
    if (mem->granted == 0 || mem->bytes > mem->limit || gain > mem->limit - mem->bytes) {
        mem->refusals++;
        return false;
    }
    if (mem->granted != SIZE_MAX) mem->granted--;
    return true;
}

static void *allocate(struct filter_mem *base, size_t size) {
    struct checked_mem *mem = (struct checked_mem *)base;
    assert_true(size > 0);
    void *block = admit(mem, size) ? filter_system_mem().allocate(base, size) : NULL;
    if (!block) return NULL;
    mem->bytes += size;
    mem->blocks++;
    return block;
}

static void *resize(struct filter_mem *base, void *block, size_t size, size_t new_size) {
    struct checked_mem *mem = (struct checked_mem *)base;
    assert_true(size > 0 && new_size > 0 && size <= mem->bytes);
    if (!admit(mem, new_size > size ? new_size - size : 0)) return NULL;
    block = filter_system_mem().resize(base, block, size, new_size);
    if (block) mem->bytes += new_size - size;
    return block;
}

static void release(struct filter_mem *base, void *block, size_t size) {
    struct checked_mem *mem = (struct checked_mem *)base;
    if (!block) return;
    assert_true(mem->blocks > 0 && size <= mem->bytes);
    mem->bytes -= size;
    if (--mem->blocks == 0) assert_int_equal(mem->bytes, 0);
    filter_system_mem().release(base, block, size);
}

struct checked_mem checked_mem_make(void) {
    return (struct checked_mem){
        .mem = {allocate, resize, release}, .limit = SIZE_MAX, .granted = SIZE_MAX};
}

void checked_mem_assert_empty(const struct checked_mem *mem) {
    assert_int_equal(mem->blocks, 0);
    assert_int_equal(mem->bytes, 0);
}
