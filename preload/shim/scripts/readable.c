/* A reader takes a seat and then looks at the table; a withdrawal clears the table and then looks
 * at the seats. A probe reserves its slot and then looks at the withdrawals; a withdrawal publishes
 * itself and then clears the slots. In each pair, at least one side sees the other. The count of
 * losses rises between clearing the table and looking at the seats, so it obeys both. */
#include "preload/shim/scripts/readable.h"

#include <pthread.h>
#include <stdalign.h>

#include "preload/shim/elf/dynamic.h"
#include "preload/wire/sys.h"

enum {
    SEAT_BITS = 6,
    SEATS = 1 << SEAT_BITS,
    TAKEN = 1,
    TURN = 14,
    LAST_BYTE = READABLE_GRANULE_BYTES - 1,
    /* A reader that takes longer has been left or suspended by a signal handler. */
    PATIENCE_MS = 500,
    SPINS = 1000,
};

/* While it is taken, it holds the thread and TAKEN. Its turn tells one reading from the next. */
struct seat {
    alignas(CACHE_LINE_BYTES) _Atomic uintptr_t state;
};

struct withdrawal {
    _Atomic uintptr_t first, last; /* both 0 while it is unused */
};

_Atomic uintptr_t readable_granules[READABLE_SLOTS];
_Atomic uint64_t readable_losses;
const char *readable_alone = "";

static struct seat seats[SEATS];
/* One withdrawal at a time gives its range. Any further ones are counted, and stop every probe. */
static struct withdrawal ranged, counted;
static atomic_int counted_withdrawals;
static atomic_bool in_use;

void readable_prepare(void)
{
    const char *alone = dynamic_find_first("__libc_single_threaded").address; /* since 2.32 */
    if (alone != NULL)
        readable_alone = alone;
    in_use = true;
}

void readable_start_over(void)
{
    withdrawal_end(&ranged);
    counted_withdrawals = 0;
    if (!in_use)
        return;
    readable_losses++;
    memset(seats, 0, sizeof seats);
    for (size_t i = 0; i < READABLE_SLOTS; i++)
        if (readable_granules[i] != 0)
            atomic_store_explicit(&readable_granules[i], 0, memory_order_relaxed);
}

static uintptr_t next_turn(uintptr_t state)
{
    return ((state & TURN) + 2) & TURN;
}

/* Returns once the reading in that seat is over, unless it is one that this call interrupted. */
static void await_reader(struct seat *seat)
{
    uintptr_t state = seat->state;
    if (!(state & TAKEN) || (state & ~(uintptr_t)(TURN | TAKEN)) == pthread_self())
        return;
    for (int spins = 0; spins < SPINS; spins++)
        if (seat->state != state)
            return;
    _Atomic uint32_t unchanging = 0;
    int64_t deadline_ms = sys_monotonic_ms() + PATIENCE_MS;
    while (seat->state == state && sys_monotonic_ms() < deadline_ms)
        sys_futex_wait(&unchanging, 0, 1);
    atomic_compare_exchange_strong(&seat->state, &state, next_turn(state));
}

struct reading reading_announce(void)
{
    uintptr_t thread = pthread_self();
    size_t home = (size_t)(thread * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SEAT_BITS));
    for (size_t tries = 0;; tries++) {
        struct seat *seat = &seats[(home + tries) % SEATS];
        if (tries >= SEATS)
            await_reader(seat);
        uintptr_t turn = atomic_load_explicit(&seat->state, memory_order_relaxed) & TURN;
        if (atomic_compare_exchange_strong(&seat->state, &turn, thread | turn | TAKEN))
            return (struct reading){&seat->state, next_turn(turn)};
    }
}

static _Atomic uintptr_t *slot_of(uintptr_t address)
{
    return &readable_granules[address / READABLE_GRANULE_BYTES % READABLE_SLOTS];
}

static bool is_withdrawn(uintptr_t address)
{
    return counted_withdrawals > 0 || (address <= ranged.last && address >= ranged.first);
}

/* A reservation is the address of a variable of this call: unique, and even, unlike any entry. */
static bool probe(uintptr_t address)
{
    _Atomic uintptr_t *slot = slot_of(address);
    uintptr_t entry = address | LAST_BYTE, reservation = (uintptr_t)&entry;
    if (*slot == entry)
        return true;
    *slot = reservation;
    bool readable = !is_withdrawn(entry) && page_is_readable(address);
    atomic_compare_exchange_strong(slot, &reservation, readable ? entry : 0);
    return readable;
}

bool can_read_all(const void *address, size_t size)
{
    uintptr_t at = (uintptr_t)address, last = at + size - 1;
    /* A read through a tagged pointer faults once its block has been freed. */
    if (at < READABLE_GRANULE_BYTES || last < at || at != cpu_untagged(at))
        return false;
    for (; probe(at); at = (at | LAST_BYTE) + 1)
        if (last <= (at | LAST_BYTE))
            return true;
    return false;
}

static struct withdrawal *publish(uintptr_t first, uintptr_t last)
{
    uintptr_t unused = 0;
    if (last != UINTPTR_MAX && atomic_compare_exchange_strong(&ranged.last, &unused, last)) {
        ranged.first = first;
        return &ranged;
    }
    counted_withdrawals++;
    return &counted;
}

static void strike(uintptr_t first, uintptr_t last)
{
    size_t more = (last - first) / READABLE_GRANULE_BYTES;
    for (size_t i = 0; i <= more && i < READABLE_SLOTS; i++) {
        _Atomic uintptr_t *slot = slot_of(first + i * READABLE_GRANULE_BYTES);
        uintptr_t entry = *slot;
        if (entry != 0 && (entry % 2 == 0 || (entry >= first && entry <= last)))
            *slot = 0;
    }
}

struct withdrawal *withdrawal_begin(uintptr_t start, size_t size)
{
    if (size == 0)
        return NULL;
    uintptr_t first = page_floor(start), last = page_ceiling(start + size) - 1;
    if (size >= UINTPTR_MAX - start)
        last = UINTPTR_MAX;
    struct withdrawal *withdrawal = publish(first, last);
    if (!in_use)
        return withdrawal;
    strike(first, last);
    readable_losses++;
    for (size_t i = 0; i < SEATS && !*readable_alone; i++)
        await_reader(&seats[i]);
    return withdrawal;
}

void withdrawal_end(struct withdrawal *withdrawal)
{
    if (withdrawal == &ranged) {
        ranged.first = 0;
        ranged.last = 0;
    } else if (withdrawal == &counted && counted_withdrawals > 0) { /* not after a fork */
        counted_withdrawals--;
    }
}
