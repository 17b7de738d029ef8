/* Starts to read the frames of an interpreter: one that was there at start-up, or else the first
 * through which a call stack passes later. */
#include "preload/shim/elf/patch.h"
#include "preload/shim/events/modules.h"
#include "preload/shim/events/script_stack.h"
#include "preload/shim/events/session.h"
#include "preload/shim/hooks/objects.h"
#include "preload/shim/start/startup.h"

static void examine(const struct link_map *module)
{
    struct image_page *image = process.image;
    struct join_request description;
    description.interpreter[0] = '\0';
    const struct interpreter *found = interpreter_adopt(module, &description);
    if (found == NULL) {
        if (description.interpreter[0] != '\0' && image != NULL)
            memcpy(image->unknown_interpreter, description.interpreter,
                   sizeof image->unknown_interpreter);
        return;
    }
    interpreter = session_membership()->scripts ? found : NULL;
    if (found->language == TRACE_LANGUAGE_PYTHON && session_membership()->object_rate != 0)
        objects_watch(session_membership()->object_rate);
}

void interpreters_follow(const struct interpreter *found, const struct join_request *description)
{
    const struct join_reply *membership = session_membership();
    interpreter = membership->scripts ? found : NULL;
    bool may_come =
        description->interpreter[0] == '\0' &&
        !(description->flags & (TRACE_PROCESS_WRAPPERS_ONLY | TRACE_PROCESS_BLOCKS_HIDDEN));
    modules_on_use =
        may_come && (membership->scripts || membership->object_rate != 0) ? examine : NULL;
}
