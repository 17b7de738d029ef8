/* common/system, against what the kernel and the linker say by other ways. */
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "common/system/functions.h"
#include "common/system/limits.h"
#include "common/system/regions.h"
#include "common/system/residency.h"
#include "schema/trace_format.h"

static struct proc self;

static void test_a_range_shown_twice(void)
{
    static const char text[] =
        "1000-9000 rw-p 00000000 00:00 0 \nRss: 32 kB\n"
        "3000-a000 r-xs 00002000 08:01 42    /a b (deleted)\nSwap: 4 kB\n"
        "ffffffffff600000-ffffffffff601000 --xp 00000000 00:00 0 [vsyscall]\n";
    int fd = memfd_create("smaps", 0);
    g_assert_cmpint(write(fd, text, strlen(text)), ==, strlen(text));
    g_autoptr(Map) map = map_read(fd);
    close(fd);
    g_assert_cmpuint(map->count, ==, 2);
    const struct region *older = &map->regions[0], *newer = &map->regions[1];
    g_assert_true(older->end == 0x3000 && older->bytes[REGION_RSS] == 0x2000);
    g_assert_true(newer->offset == 0x2000 && newer->inode == 42 &&
                  newer->bytes[REGION_SWAP] == 4096);
    g_assert_cmpuint(newer->flags, ==,
                     TRACE_REGION_READ | TRACE_REGION_EXECUTE | TRACE_REGION_SHARED |
                         TRACE_REGION_FILE);
    g_assert_cmpstr(newer->path, ==, "/a b (deleted)");
}

static void test_residency(const void *without_scan)
{
    uint64_t page = page_bytes();
    char *memory = mmap(NULL, 8 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, 8 * page, MADV_NOHUGEPAGE);
    memory[page] = memory[2 * page] = memory[7 * page] = 1;
    if (without_scan != NULL)
        g_setenv("FRAGTRACE_NO_PAGEMAP_SCAN", "1", TRUE);
    uint64_t start = (uintptr_t)memory;
    struct span touched[] = {{start + page, start + 3 * page},
                             {start + 7 * page, start + 8 * page}};
    g_autoptr(GArray) runs = g_array_new(FALSE, FALSE, sizeof(struct span));
    g_assert_true(residency_read(self.pagemap, (struct span){start, start + 8 * page}, runs));
    g_assert_cmpmem(runs->data, runs->len * sizeof *touched, touched, sizeof touched);
    munmap(memory, 8 * page);
}

static void test_limits(void)
{
    struct rlimit stack;
    struct sysinfo machine;
    g_assert_true(getrlimit(RLIMIT_STACK, &stack) == 0 && sysinfo(&machine) == 0);
    g_assert_cmpuint(proc_limits(&self).stack_bytes, ==, stack.rlim_cur);
    struct cgroup_memory group = cgroup_memory(self.folder);
    g_assert_cmpuint(group.available_bytes, <=, group.limit_bytes);
    g_assert_cmpint(available_memory_bytes(), >, 0);
    g_assert_cmpuint(available_memory_bytes(), <=,
                     MIN(group.limit_bytes, machine.totalram * machine.mem_unit));
    g_assert_cmpuint(cgroup_memory(-1).charge_bytes, ==, UNKNOWN);
}

static void test_functions(void)
{
    elf_version(EV_CURRENT);
    int fd = open("/proc/self/exe", O_RDONLY);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    struct functions *functions = functions_read(elf);
    uint64_t address =
        (uintptr_t)test_functions - (getauxval(AT_ENTRY) - elf64_getehdr(elf)->e_entry);
    const struct function *found = functions_find(functions, address + 1, ALIAS_FIRST_LISTED);
    g_assert_cmpstr(found->name, ==, __func__);
    g_assert_cmpuint(found->start, ==, address);
    g_assert_true(functions_find(functions, address + found->size, ALIAS_FIRST_LISTED) != found);
    g_assert_null(functions_find(functions, UINT64_MAX, ALIAS_FIRST_LISTED));
    functions_free(functions);
    elf_end(elf);
    close(fd);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    proc_open(&self, getpid());
    g_test_add_func("/system/a_range_shown_twice", test_a_range_shown_twice);
    g_test_add_data_func("/system/residency/scan", NULL, test_residency);
    g_test_add_data_func("/system/residency/pagemap", "", test_residency);
    g_test_add_func("/system/limits", test_limits);
    g_test_add_func("/system/functions", test_functions);
    return g_test_run();
}
