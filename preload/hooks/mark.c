/* The exported function behind a program's own marks. */
#include "preload/process/emit.h"

EXPORT void fragtrace_mark(const char *label);

void fragtrace_mark(const char *label)
{
    emit_request(RING_MARK, label, label != NULL ? strnlen(label, RING_MAX_TEXT_BYTES) : 0);
}
