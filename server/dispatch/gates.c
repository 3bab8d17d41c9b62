#include "server/dispatch/gates.h"

void gates_init(struct gates *gates) {
    *gates = (struct gates){0};
    list_init(&gates->checkpoints);
}

void gates_post(struct gates *gates, struct checkpoint *checkpoint, bool posted) {
    if (!posted)
        list_remove(&checkpoint->link);
    else
        list_append_once(&gates->checkpoints, &checkpoint->link);
}

bool gates_stop_call(struct gates *gates, struct call *call, unsigned flags) {
    LIST_FOR_EACH(link, &gates->checkpoints) {
        struct checkpoint *checkpoint = CONTAINER_OF(link, struct checkpoint, link);
        if (checkpoint->stops(checkpoint, call, flags)) return true;
    }
    return false;
}
