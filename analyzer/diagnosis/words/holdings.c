/* Memory that something other than a block keeps: a thread, a lock, a descriptor or a fork. */
#include "analyzer/diagnosis/words/telling.h"

void tell_unjoined_threads(const struct telling *t)
{
    const json_t *site = blame_top(t, SITES(SQL("holdings/unjoined_sites")));
    int64_t threads = t->e->unjoined.threads;

    say(t,
        "%s thread%s ended without being joined or detached, so their stacks stay: %s of the %s "
        "resident, and %s of address space. %s started %s of them.",
        COUNT(threads), plural(threads), SIZE(t->bytes), SIZE(t->e->snapshot.resident_bytes),
        SIZE(t->e->unjoined.virtual_bytes), name_of(t, site), COUNT_IN(site, "threads"));
    remedy(t, REMEDY(.call = "pthread_detach", .saves_bytes = t->bytes),
           "Detach each thread that nobody waits for (pthread_detach, std::thread::detach), or "
           "join it when it ends.");
}

void tell_descriptors(const struct telling *t)
{
    const json_t *site = blame_top(t, SITES(SQL("holdings/file_sites")));
    g_autoptr(json_t) largest = moment_row(t->moment, SQL("holdings/largest_files"), 0);
    int64_t files = t->e->memory_files.files;

    if (field_is(largest, "kind", "system_v")) {
        say(t, "%s is in %s System V segment%s that no process has attached.", SIZE(t->bytes),
            COUNT(files), plural(files));
        remedy(t, REMEDY(.call = "shmctl", .saves_bytes = t->bytes),
               "Remove each with shmctl(id, IPC_RMID, NULL) once it is attached. They outlive the "
               "process: `ipcs -mp` lists them, and `ipcrm -m ID` removes one.");
    } else {
        say(t, "%s is in %s open file%s with no name and no disk, such as %s.", SIZE(t->bytes),
            COUNT(files), plural(files), NAME_IN(largest, "path", WIDEST_PATH));
        remedy(t, REMEDY(.call = "close", .saves_bytes = t->bytes),
               "Close each descriptor when its work is done: unmapping or deleting a file frees "
               "nothing while it is open.");
    }
    say(t, "That takes RAM, and is not part of the %s resident.",
        SIZE(t->e->snapshot.resident_bytes));
    if (field_known(site, "function"))
        say(t, "%s created %s of it.", name_of(t, site), SIZE_IN(site, "bytes"));
    else
        say(t, "Where it was opened is unknown: it may be inherited or received.");
}

/* Returns the call that locked most. */
static json_t *say_who_locked(const struct telling *t)
{
    json_t *locker = moment_row(t->moment, SQL("holdings/locker"), 0);

    if (field_known(locker, "stack_id"))
        say(t, "%s is locked in RAM by %s in %s.", SIZE(t->e->locked.bytes),
            field_int(locker, "by_mlockall") ? "mlockall" : "mlock", name_of(t, locker));
    else
        say(t, "%s is locked in RAM.", SIZE(t->e->locked.bytes));
    return locker;
}

void tell_locked(const struct telling *t)
{
    g_autoptr(json_t) locker = say_who_locked(t);
    const json_t *site = blame_top(t, SITES(SQL("holdings/locked_sites")));
    int64_t blank_bytes = t->e->locked.blank_bytes;
    bool all = field_int(locker, "by_mlockall"),
         of_stacks = is_most(t->e->locked.stack_bytes, blank_bytes);

    if (!is_most(blank_bytes, t->bytes)) {
        say(t,
            "%s of it is free heap, which neither malloc_trim nor any allocator can return while "
            "it is locked.",
            SIZE(t->bytes));
        remedy(t, NULL,
               "Lock only the memory that needs it, with mlock, and unlock it before freeing it.");
        return;
    }
    say(t,
        "Locking brings in every page, and %s of them hold only zeros, as if never used: %s in %s "
        "from %s.",
        SIZE(blank_bytes), SIZE_IN(site, "bytes"), of_stacks ? "threads' stacks" : "memory",
        name_of(t, site));
    remedy(t, REMEDY(.call = all ? "mlockall" : "mlock2", .saves_bytes = blank_bytes),
           "Unless it is kept ready on purpose, lock pages as they are first used: %s. Each then "
           "faults once.",
           all ? "add MCL_ONFAULT to mlockall's flags" : "call mlock2 with MLOCK_ONFAULT");
    if (of_stacks)
        remedy(t, NULL,
               "If no page may fault, give threads smaller stacks: `ulimit -s 512` before "
               "starting the program, or pthread_attr_setstacksize.");
}

void tell_locked_unread(const struct telling *t)
{
    g_autoptr(json_t) locker = say_who_locked(t);

    blame_row(t, locker, t->bytes);
    say(t, "Locking brings in every page, and how many are used could not be read.");
    advise(t, "Record as root to find out.");
}

/* No one process's resident size shows these: it is the same before and after a page is copied. */
void tell_copied(const struct telling *t)
{
    const struct evidence *e = t->e;

    if (e->copied.processes == 1)
        say(t, "A forked process copied %s of the memory that it shared with its parent.",
            SIZE(t->bytes));
    else
        say(t,
            "%s forked processes copied %s of the memory that they shared with their parent, up to "
            "%s each.",
            COUNT(e->copied.processes), SIZE(t->bytes), SIZE(e->copied.most_bytes));
    if (e->copied.at_once_bytes < t->bytes)
        say(t, "At most %s of the copies existed at once.", SIZE(e->copied.at_once_bytes));
    say(t, "Resident sizes hide this; the proportional share (PSS) of %s is %s.",
        e->copied.processes == 1 ? "that process" : "those processes", SIZE(e->copied.pss_bytes));
    advise(
        t, "%s",
        e->runtime != NULL && e->runtime->fork_advice != NULL
            ? e->runtime->fork_advice
            : "One write copies a whole page. Keep what children write apart from what they only "
              "read, or put it in a MAP_SHARED mapping.");
}

void tell_pool_misuse(const struct telling *t)
{
    g_autoptr(json_t) misuse = moment_row(t->moment, SQL("findings/pool_misuse"),
                                          field_int(t->moment->snapshot, "time_ns"));
    int64_t calls = t->e->misuse.pool_calls;

    say(t, "%s pool call%s made no sense, such as %s in %s.", COUNT(calls), plural(calls),
        field_text(misuse, "kind"), name_of(t, blame_row(t, misuse, 0)));
    advise(t, "The pools' figures ignore those calls. Fix the pool, or its annotations.");
}
