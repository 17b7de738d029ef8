#include "preload/shim/events/script_stack.h"

#include "preload/shim/events/state.h"

const struct interpreter *interpreter;

/* If the ring has failed, the event that follows finds that out too, and ends the recording. */
ALWAYS_INLINE bool send_record(struct ring_producer *ring, uint64_t first, const void *body,
                               uint32_t words)
{
    if (UNLIKELY(ring_reserve(ring, 1 + words) != RING_OK))
        return false;
    struct ring_cursor cursor = ring_cursor(ring);
    ring_put(&cursor, first);
    for (uint32_t i = 0; i < words; i++) {
        uint64_t word;
        memcpy(&word, (const char *)body + i * sizeof word, sizeof word);
        ring_put(&cursor, word);
    }
    ring_commit(ring, &cursor);
    return true;
}

static bool is_same_place(const struct script_frame *a, const struct script_frame *b)
{
    return a->code == b->code && a->position == b->position &&
           (a->marks ^ b->marks) <= SCRIPT_IS_ENTRY;
}

static bool is_same_frame(const struct script_frame *a, const struct script_frame *b)
{
    return a->position == b->position && a->code == b->code && a->marks == b->marks;
}

/* Returns the slot; 0, which is no place, if the frame is stale or the ring has failed. */
static __attribute__((noinline)) uint32_t define_place(struct script_stack *stack,
                                                       struct ring_producer *ring,
                                                       const struct script_frame *frame,
                                                       uint32_t slot)
{
    struct ring_script_place *place = &stack->place;
    place->slot = slot;
    place->language = interpreter->language;
    place->line = place->name_bytes = 0;
    struct reading reading = reading_begin();
    bool described = slot != 0 && interpreter->describe(frame, place);
    reading_end(reading);
    uint32_t words = (offsetof(struct ring_script_place, names) + place->name_bytes + 7) / 8;
    if (!described || !send_record(ring, ring_word(RING_SCRIPT_PLACE, words), place, words))
        return 0;
    stack->slots[slot] = *frame;
    return slot;
}

static bool send_call(struct script_stack *stack, struct ring_producer *ring,
                      const struct script_frame *frame, uint32_t depth)
{
    uint64_t hash = ((uintptr_t)frame->code * 31 + frame->position) * UINT64_C(0x9e3779b97f4a7c15);
    uint32_t slot = frame->code != NULL ? (uint32_t)(hash >> 32) % (SCRIPT_SLOTS - 1) + 1 : 0;
    if (UNLIKELY(!is_same_place(&stack->slots[slot], frame)))
        slot = define_place(stack, ring, frame, slot);
    stack->sent[depth] = *frame;
    stack->depth = depth + 1;
    uint64_t argument = (uint64_t)depth << SCRIPT_DEPTH_SHIFT | slot << SCRIPT_SLOT_SHIFT |
                        (frame->marks & SCRIPT_IS_ENTRY) << SCRIPT_ENTRY_SHIFT;
    return send_record(ring, ring_word(RING_SCRIPT_CALL, argument), NULL, 0);
}

static void send_changes(struct script_stack *stack, struct ring_producer *ring)
{
    uint32_t count = stack->found.count;
    const struct script_frame *frames = stack->found.frames, *sent = stack->sent;
    const struct script_frame *end = sent + (count < stack->depth ? count : stack->depth);
    for (const struct script_frame *outer = frames + count;
         sent < end && is_same_frame(sent, --outer);)
        sent++;
    uint32_t kept = (uint32_t)(sent - stack->sent);
    if (kept == count && kept < stack->depth) {
        stack->depth = kept;
        send_record(ring, ring_word(RING_SCRIPT_RETURN, (uint64_t)kept << SCRIPT_DEPTH_SHIFT), NULL,
                    0);
    }
    while (kept < count && send_call(stack, ring, &frames[count - 1 - kept], kept))
        kept++;
}

/* What is being given back may be the very frames that the interpreter still points to. */
static bool releases_memory(enum ring_tag tag, const struct ring_mapping *mapping)
{
    return tag == RING_MAPPING && (self.releasing != NULL || mapping->call == TRACE_MUNMAP ||
                                   mapping->call == TRACE_MADVISE);
}

void script_stack_send(struct script_stack *stack, struct ring_producer *ring, enum ring_tag tag,
                       const void *body)
{
    struct script_frames *found = &stack->found;
    struct reading reading = reading_begin();
    found->count = 0;
    found->is_unchanged = false;
    if (releases_memory(tag, body) || !interpreter->walk(found, tag == RING_RESIZED)) {
        found->count = 0;
        found->seen_thread = NULL;
    }
    reading_end(reading);
    if (!found->is_unchanged)
        send_changes(stack, ring);
}
