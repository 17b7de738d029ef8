/* The environment that a traced program gets, and the probe that says which shim it can take. */
#include <elf.h>
#include <fcntl.h>
#include <glib.h>
#include <glib/gstdio.h>

#include "preload/wire/environment.h"
#include "preload/wire/executable.h"

#define SHIM "/lib/libfragtrace.so"
#define SESSION "FRAGTRACE_SESSION=new"

/* Entries are parted by '|'. The buffer has just the size asked for, so ASan sees an overrun. */
static void expect_environment(const char *given, const char *shim, const char *expected)
{
    g_auto(GStrv) entries = given != NULL ? g_strsplit(given, "|", -1) : NULL;
    g_autofree void *buffer = g_malloc(environment_bytes(entries, shim));
    g_autofree char *built = g_strjoinv("|", environment_build(buffer, entries, shim, SESSION));
    g_assert_cmpstr(built, ==, expected);
}

static void test_environment_adds_the_shim(void)
{
    expect_environment(NULL, SHIM, "LD_PRELOAD=" SHIM "|" SESSION);
    expect_environment("A=1|LD_PRELOADED=x", SHIM,
                       "A=1|LD_PRELOADED=x|LD_PRELOAD=" SHIM "|" SESSION);
    expect_environment("LD_PRELOAD=ignored.so|LD_PRELOAD= a.so  b.so:", SHIM,
                       "LD_PRELOAD=" SHIM ":a.so:b.so|" SESSION);
}

static void test_environment_replaces_another_recording(void)
{
    expect_environment("FRAGTRACE_OUTPUT=x|FRAGTRACE_SESSION=old|"
                       "LD_PRELOAD=/libfragtrace/a.so:/old/libfragtrace32.so",
                       SHIM, "LD_PRELOAD=" SHIM ":/libfragtrace/a.so|" SESSION);
}

static void test_environment_only_removes_without_a_shim(void)
{
    expect_environment("LD_PRELOAD=" SHIM "|FRAGTRACE_SESSION=old|A=1", NULL, "A=1");
    expect_environment("LD_PRELOAD=" SHIM " a.so", NULL, "LD_PRELOAD=a.so");
}

static struct executable probe_bytes(const void *bytes, size_t size)
{
    g_autofree char *path = NULL;
    int fd = g_file_open_tmp(NULL, &path, NULL);
    g_assert_cmpint(write(fd, bytes, size), ==, size);
    struct executable result = executable_probe(AT_FDCWD, path);
    g_assert_cmpint(executable_probe(fd, "").kind, ==, result.kind);
    close(fd);
    g_unlink(path);
    return result;
}

static enum executable_kind probe_script(const char *text)
{
    return probe_bytes(text, strlen(text)).kind;
}

static void test_probe_follows_scripts(void)
{
    g_assert_cmpint(probe_script("#! /proc/self/exe -x\n"), ==, EXECUTABLE_DYNAMIC);
    g_assert_cmpint(probe_script("#!/proc/self/absent\n"), ==, EXECUTABLE_MISSING);
    g_assert_cmpint(probe_script("#!/\n"), ==, EXECUTABLE_MISSING);
    g_assert_cmpint(probe_script("#!"), ==, EXECUTABLE_DYNAMIC);
}

static void test_probe_reads_elf_headers(void)
{
    g_autofree Elf64_Ehdr *header = NULL;
    g_assert_true(g_file_get_contents("/proc/self/exe", (char **)&header, NULL, NULL));
    header->e_phnum = 0;
    struct executable program = probe_bytes(header, sizeof *header);
    g_assert_cmpint(program.kind, ==, EXECUTABLE_STATIC);
    g_assert_cmpuint(program.pointer_bytes, ==, 8);

    header->e_ident[EI_CLASS] = ELFCLASS32;
    header->e_machine = EM_SPARC;
    program = probe_bytes(header, sizeof *header);
    g_assert_cmpint(program.kind, ==, EXECUTABLE_FOREIGN);
    g_assert_cmpuint(program.pointer_bytes, ==, 4);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/environment/adds", test_environment_adds_the_shim);
    g_test_add_func("/environment/replaces", test_environment_replaces_another_recording);
    g_test_add_func("/environment/removes", test_environment_only_removes_without_a_shim);
    g_test_add_func("/executable/scripts", test_probe_follows_scripts);
    g_test_add_func("/executable/elf", test_probe_reads_elf_headers);
    return g_test_run();
}
