#include "analyzer/cli/input.h"

#include "common/base/file_kind.h"
#include "common/base/terminal.h"

static void show_progress(double fraction, void *unused)
{
    (void)unused;
    if (fraction < 1)
        progress_update("Loading the trace", fraction);
    else
        progress_end();
}

struct store_options input_options(const struct arguments *arguments, enum store_detail detail)
{
    return (struct store_options){
        .detail = detail,
        .symbols.debug_dirs = (char **)option_list(arguments, "debug-dir"),
        .symbols.sysroot = (char *)option_text(arguments, "sysroot"),
        .symbols.wrappers = (char **)option_list(arguments, "wrapper"),
        .progress = show_progress,
    };
}

static void warn_of_unused_options(const struct arguments *arguments, const char *path)
{
    static const char *const names[] = {"debug-dir", "sysroot", "wrapper"};

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (option_given(arguments, names[i]))
            print_warning("--%s has no effect on %s, whose names were fixed when it was loaded; "
                          "give it to `fragtrace load`, or read the trace",
                          names[i], path);
    }
}

void input_warn_of_damage(sqlite3 *db, const char *path)
{
    g_autoptr(json_t) damaged = query_row(db, SQL("selection/damage"), NULL, NULL);
    if (damaged != NULL)
        print_warning("%s is damaged or cut short: %s; only what comes before that is shown", path,
                      field_text(damaged, "damage"));
}

sqlite3 *input_open(const struct arguments *arguments, const char *path, enum store_detail detail,
                    GError **error)
{
    struct store_options options = input_options(arguments, detail);
    sqlite3 *db = store_open(path, &options, error);

    if (db == NULL)
        return NULL;
    if (file_kind(path) == FILE_DATABASE)
        warn_of_unused_options(arguments, path);
    input_warn_of_damage(db, path);
    return db;
}

int64_t select_process(sqlite3 *db, const struct arguments *arguments, GError **error)
{
    bool is_pid = option_given(arguments, "pid");
    int64_t number = option_number(arguments, is_pid ? "pid" : "process", -1);

    if (!options_exclusive(arguments, "process", "pid", error))
        return 0;
    return number < 0 ? select_process_at(db, option_text(arguments, "at"), error)
                      : select_numbered_process(db, number, is_pid, error);
}

int64_t select_requested(sqlite3 *db, const struct arguments *arguments, GError **error)
{
    if (statement_int(db, SQL("selection/any_snapshot"), NULL, error) == 0)
        return 0;

    int64_t process_id = select_process(db, arguments, error);
    return process_id ? select_snapshot(db, process_id, option_text(arguments, "at"), error) : 0;
}

int64_t select_explaining(sqlite3 *db, struct diagnosis *diagnosis,
                          const struct arguments *arguments, GError **error)
{
    if (option_given(arguments, "at"))
        return select_requested(db, arguments, error);
    bool is_named = option_given(arguments, "process") || option_given(arguments, "pid");
    int64_t snapshot_id =
        diagnosis_choose(diagnosis, is_named ? select_process(db, arguments, error) : 0);

    return snapshot_id != 0 ? snapshot_id : select_requested(db, arguments, error);
}
