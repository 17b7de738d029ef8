/* The exported function behind a program's own marks. */
#define FRAGTRACE_DEFINING
#include "preload/include/fragtrace.h"

#include "preload/shim/events/emit.h"

void fragtrace_mark(const char *label)
{
    emit_request(RING_MARK, label, label != NULL ? strnlen(label, RING_MAX_TEXT_BYTES) : 0);
}
