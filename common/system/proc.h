/* One process image as /proc shows it.
 *
 * The files that describe its memory are opened once and kept: permission is checked only then, so
 * they stay readable after the process changes user or makes itself undumpable.
 */
#ifndef COMMON_SYSTEM_PROC_H
#define COMMON_SYSTEM_PROC_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define UNKNOWN UINT64_MAX /* also stands for "unlimited"; one more than it is the trace's 0 */

struct proc {
    int folder, maps, smaps, pagemap, status, mem; /* -1 where refused */
    int error;                                     /* why `smaps` was */
};

struct memory_totals {
    uint64_t virtual_bytes, private_bytes, resident_bytes;
};

struct limits {
    uint64_t address_bytes, data_bytes, stack_bytes;
};

/* The number that /proc knows a process by, which differs from its pid where /proc belongs to
 * another pid namespace. `pid` if that cannot be found. */
pid_t proc_number(int pidfd, pid_t pid);

void proc_open(struct proc *proc, pid_t number);
void proc_close(struct proc *proc);

/* The whole of a file, from its start; NULL if it cannot be read or is empty. */
GString *read_descriptor(int fd);
GString *read_file_at(int folder, const char *name);
/* The same, but only until `is_enough` holds of the text and `limit`. */
GString *read_descriptor_until(int fd, bool (*is_enough)(const GString *, uint64_t),
                               uint64_t limit);

/* Where an open file is now, as a new string; NULL if /proc does not say. */
char *descriptor_path(int fd);

/* The number after `key` in such text, or UNKNOWN. `text` may be NULL. */
uint64_t number_after(const GString *text, const char *key);
uint64_t read_number_at(int folder, const char *name, const char *key);

/* An entry of an auxiliary vector, as in /proc/PID/auxv or a core; 0 if it has none. */
uint64_t auxiliary_value(const void *vector, size_t size, size_t pointer_bytes, uint64_t wanted);

/* Field `index` of /proc/NUMBER/stat, counted from 1, or UNKNOWN. */
uint64_t proc_stat_field(pid_t number, unsigned index);

/* When a process started, in clock ticks; UNKNOWN once it has ended. */
uint64_t proc_start_time(pid_t number);

/* How a process that is not a child ended, as wait() gives it, or -1. Before Linux 6.15 that is
 * lost once its parent has reaped it. `pidfd` may be -1. */
int proc_wait_status(int pidfd, pid_t number);

/* `peak_bytes`, which may be NULL, gets the highest resident size so far. */
bool proc_totals(struct proc *proc, struct memory_totals *totals, uint64_t *peak_bytes);
/* Its threads' CPU time, plus the time for which the first of them has waited for a CPU. */
uint64_t proc_busy_ns(const struct proc *proc);

/* False once a process has let go of its memory, which is before it becomes a zombie. */
bool proc_has_memory(pid_t number);
struct limits proc_limits(const struct proc *proc);

uint64_t page_bytes(void);

/* Spoils a buffer's contents so that its pages are in RAM, and returns it. Use it for whatever is
 * read from another process: the kernel keeps that one's address space alive while it fills the
 * buffer. A fault there, at a memory limit, would wait for a kill that can then free nothing, and
 * the kernel would kill a second process. */
void *faulted_in(void *buffer, size_t size);

#endif
