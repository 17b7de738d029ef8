#include "analyzer/diagnosis/diagnosis.h"

#include "analyzer/diagnosis/ranking.h"
#include "analyzer/diagnosis/words/words.h"

/* One snapshot, taken through every stage but the last. */
struct judged {
    struct moment moment;
    struct evidence evidence;
    struct verdict verdict;
};

struct diagnosis {
    sqlite3 *db;
    GError **error;
    GHashTable *lives, *judged; /* by process_id, and by snapshot_id */
    int64_t run_choice;         /* the snapshot that explains the whole run; 0 until it is needed */
};

static void judged_free(void *judged)
{
    moment_clear(&((struct judged *)judged)->moment);
    g_free(judged);
}

struct diagnosis *diagnosis_new(sqlite3 *db, GError **error)
{
    struct diagnosis *diagnosis = g_new(struct diagnosis, 1);

    *diagnosis = (struct diagnosis){db, error, g_hash_table_new_full(NULL, NULL, NULL, life_free),
                                    g_hash_table_new_full(NULL, NULL, NULL, judged_free), 0};
    return diagnosis;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    g_hash_table_unref(diagnosis->judged);
    g_hash_table_unref(diagnosis->lives);
    g_free(diagnosis);
}

static struct life *life_of(struct diagnosis *diagnosis, int64_t process_id)
{
    struct life *life = g_hash_table_lookup(diagnosis->lives, GSIZE_TO_POINTER(process_id));

    if (life == NULL) {
        life = life_new(diagnosis->db, process_id, diagnosis->error);
        g_hash_table_insert(diagnosis->lives, GSIZE_TO_POINTER(process_id), life);
    }
    return life;
}

static const struct judged *judge(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    struct judged *judged = g_hash_table_lookup(diagnosis->judged, GSIZE_TO_POINTER(snapshot_id));
    if (judged != NULL)
        return judged;
    int64_t process_id = statement_int(diagnosis->db, SQL("selection/snapshot"),
                                       BIND(bind_int(":snapshot", snapshot_id)), diagnosis->error);

    judged = g_new(struct judged, 1);
    g_hash_table_insert(diagnosis->judged, GSIZE_TO_POINTER(snapshot_id), judged);
    moment_load(&judged->moment, life_of(diagnosis, process_id), snapshot_id);
    evidence_load(&judged->evidence, &judged->moment);
    judged->verdict = ranking_judge(&judged->evidence);
    return judged;
}

/* Adds the moments of a process that are worth judging, in order of time. */
static void add_candidates(struct diagnosis *diagnosis, int64_t process_id, GPtrArray *candidates)
{
    g_autoptr(GArray) ids = moments_candidates(&life_of(diagnosis, process_id)->course);

    for (guint i = 0; i < ids->len; i++)
        g_ptr_array_add(candidates, (void *)judge(diagnosis, g_array_index(ids, int64_t, i)));
}

/* Takes out the one that explains most; NULL if there is none. */
static const struct judged *take_best(GPtrArray *candidates)
{
    g_autofree const struct verdict **verdicts = g_new(const struct verdict *, candidates->len);

    for (guint i = 0; i < candidates->len; i++)
        verdicts[i] = &((const struct judged *)candidates->pdata[i])->verdict;
    return candidates->len > 0
               ? g_ptr_array_steal_index(candidates, (guint)ranking_best(verdicts, candidates->len))
               : NULL;
}

int64_t diagnosis_choose(struct diagnosis *diagnosis, int64_t process_id)
{
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    g_autoptr(json_t) processes =
        query_rows(diagnosis->db, SQL("evidence/suspects"),
                   BIND(bind_int(":process", process_id), RANKING_PARAMETERS), diagnosis->error);

    FOR_EACH_ITEM (process, processes)
        add_candidates(diagnosis, field_int(process, "process_id"), candidates);
    const struct judged *best = take_best(candidates);
    return best != NULL ? best->moment.snapshot_id : 0;
}

const struct moment *diagnosis_moment(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    return &judge(diagnosis, snapshot_id)->moment;
}

GArray *diagnosis_other_moments(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    const struct judged *shown = judge(diagnosis, snapshot_id);
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    const struct verdict *told[MOST_OTHER_MOMENTS + 1] = {&shown->verdict};
    GArray *ids = g_array_new(FALSE, FALSE, sizeof(int64_t));

    add_candidates(diagnosis, shown->moment.life->process_id, candidates);
    for (const struct judged *other;
         ids->len < MOST_OTHER_MOMENTS && (other = take_best(candidates)) != NULL;) {
        if (other != shown && ranking_is_news(&other->verdict, told, ids->len + 1)) {
            g_array_append_val(ids, other->moment.snapshot_id);
            told[ids->len] = &other->verdict;
        }
    }
    return ids;
}

bool diagnosis_is_healthy(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    return judge(diagnosis, snapshot_id)->verdict.findings[0].standing == STANDING_HEALTHY;
}

json_t *diagnosis_findings(struct diagnosis *diagnosis, int64_t snapshot_id)
{
    const struct judged *judged = judge(diagnosis, snapshot_id);
    bool is_healthy = diagnosis_is_healthy(diagnosis, snapshot_id);

    if (is_healthy && diagnosis->run_choice == 0)
        diagnosis->run_choice = diagnosis_choose(diagnosis, 0);
    bool is_run_healthy = is_healthy && diagnosis_is_healthy(diagnosis, diagnosis->run_choice);

    return words_for(&judged->moment, &judged->evidence, &judged->verdict, is_run_healthy);
}
