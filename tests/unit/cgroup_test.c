/* Layouts of cgroups, each as files in a folder that stands for a process's in /proc. The guests
 * test real ones. */
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "common/system/cgroup.h"

#define V2_MOUNT(root) "31 24 0:26 " root " /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw\n"
#define MOUNTED "root/sys/fs/cgroup/"
#define FILES(...) ((const char *const[]){__VA_ARGS__, NULL})

static GPtrArray *made;

/* `files` has a name and then its contents, for each. */
static struct cgroup *open_layout(const char *const *files)
{
    char *top = g_dir_make_tmp("cgroup-XXXXXX", NULL);
    g_ptr_array_add(made, top);
    for (; *files != NULL; files += 2) {
        g_autofree char *path = g_build_filename(top, files[0], NULL);
        g_autofree char *folder = g_path_get_dirname(path);
        g_mkdir_with_parents(folder, 0700);
        g_assert_true(
            g_file_set_contents_full(path, files[1], -1, G_FILE_SET_CONTENTS_NONE, 0600, NULL));
    }
    int folder = open(top, O_PATH);
    struct cgroup *cgroup = cgroup_open(folder);
    close(folder);
    return cgroup;
}

static void assert_path(const struct cgroup *cgroup, uint64_t level, const char *expected)
{
    g_autofree char *path = cgroup_path(cgroup, level);
    g_assert_cmpstr(path, ==, expected);
}

// clang-format off
static void test_version_2(void)
{
    g_autoptr(Cgroup) cgroup = open_layout(FILES(
        "cgroup", "0::/made.slice/a:b.service/no controller\n",
        "mountinfo", V2_MOUNT("/"),
        MOUNTED "made.slice/memory.max", "5000\n",
        MOUNTED "made.slice/memory.current", "4900\n",
        MOUNTED "made.slice/memory.stat", "anon 1\ninactive_file 300\n",
        MOUNTED "made.slice/a:b.service/memory.max", "2000\n",
        MOUNTED "made.slice/a:b.service/memory.current", "1000\n",
        MOUNTED "made.slice/a:b.service/memory.swap.current", "7\n",
        MOUNTED "made.slice/a:b.service/memory.events", "max 9\noom 4\noom_kill 3\n",
        MOUNTED "made.slice/a:b.service/memory.stat",
            "anon 400\nfile 450\nkernel 90\nkernel_stack 16\nsock 30\nshmem 200\nanon_thp 0\n"
            "inactive_file 100\nactive_file 120\n",
        MOUNTED "made.slice/a:b.service/cgroup.procs", "",
        MOUNTED "made.slice/a:b.service/no controller/cgroup.procs", "12\n0\n"));
    assert_path(cgroup, 0, "/made.slice/a:b.service");
    struct cgroup_figures figures = cgroup_read(cgroup);
    struct cgroup_figures expected = {
        1000, 900, 7, 3, {5000, 4900, 400, 1}, 400, 200, 250, 120, 220, 16, UNKNOWN, 30, UNKNOWN};
    g_assert_cmpmem(&figures, sizeof figures, &expected, sizeof expected);
    assert_path(cgroup, figures.limit.level, "/made.slice");
    g_autoptr(GArray) pids = cgroup_read_pids(cgroup);
    g_assert_cmpmem(pids->data, pids->len * sizeof(pid_t), ((pid_t[]){12, 0}), 2 * sizeof(pid_t));
}

/* Docker mounts only the container's folder. Version 2 is there too, without the controller. */
static void test_version_1_in_a_container(void)
{
    g_autoptr(Cgroup) cgroup = open_layout(FILES(
        "cgroup", "5:cpu:/other\n4:blkio,memory:/made/abc\n0::/made/abc\n",
        "mountinfo", (V2_MOUNT("/")
            "40 24 0:30 /made/abc /a\\040b rw - cgroup cgroup rw,blkio,memory\n"
            "41 24 0:31 /made/abc /cpu rw - cgroup cgroup rw,cpu\n"),
        "root/a b/memory.usage_in_bytes", "1000\n",
        "root/a b/memory.limit_in_bytes", "9223372036854771712\n",
        "root/a b/memory.kmem.usage_in_bytes", "80\n",
        "root/a b/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n",
        "root/a b/memory.stat",
           ("cache 1\nrss 1\nshmem 1\nhierarchical_memory_limit 1500\ntotal_cache 650\n"
            "total_rss 300\ntotal_rss_huge 0\ntotal_shmem 50\ntotal_inactive_file 600\n")));
    struct cgroup_figures figures = cgroup_read(cgroup);
    struct cgroup_figures expected = {
        1000, 400, UNKNOWN, 2, {1500, 1000, 1100, UNKNOWN}, 300, 50, 600, 50, 600,
        UNKNOWN, UNKNOWN, UNKNOWN, UNKNOWN};
    g_assert_cmpmem(&figures, sizeof figures, &expected, sizeof expected);
}

/* On a kernel that gives no total of its own memory. */
static void test_from_a_sidecar(void)
{
    g_autoptr(Cgroup) cgroup = open_layout(FILES(
        "cgroup", "0::/../made.scope\n",
        "mountinfo", V2_MOUNT("/../made.scope"),
        MOUNTED "memory.max", "max\n",
        MOUNTED "memory.current", "1000\n",
        MOUNTED "memory.stat", "anon 400\nfile 100\nkernel_stack 16\nslab 20\n"));
    assert_path(cgroup, 0, "/../made.scope");
    struct cgroup_figures figures = cgroup_read(cgroup);
    g_assert_cmpuint(figures.kernel_bytes, ==, 500);
    g_assert_cmpuint(figures.limit.bytes, ==, UNKNOWN);
}

static void test_a_group_out_of_sight_is_not_mistaken_for_another(void)
{
    static const char *const paths[] = {"0::/../made.scope\n", "0::/made-too\n", "0::/made/gone\n"};
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
        g_assert_null(open_layout(FILES(
            "cgroup", paths[i],
            "mountinfo", V2_MOUNT("/") V2_MOUNT("/made"),
            MOUNTED "memory.current", "1000\n",
            "root/sys/fs/made.scope/memory.current", "1000\n")));
}
// clang-format on

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
                        int kind G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
    return remove(path);
}

static void remove_layout(void *top)
{
    nftw(top, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    g_free(top);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    made = g_ptr_array_new_with_free_func(remove_layout);
    g_test_add_func("/cgroup/version-2", test_version_2);
    g_test_add_func("/cgroup/version-1-in-a-container", test_version_1_in_a_container);
    g_test_add_func("/cgroup/from-a-sidecar", test_from_a_sidecar);
    g_test_add_func("/cgroup/out-of-sight", test_a_group_out_of_sight_is_not_mistaken_for_another);
    int status = g_test_run();
    g_ptr_array_unref(made);
    return status;
}
