/* An allocator that a library has inside itself, beside malloc. Its blocks are not traced, so all
 * that shows is the memory which it maps. */
#ifndef ANALYZER_DIAGNOSIS_PRIVATE_POOL_H
#define ANALYZER_DIAGNOSIS_PRIVATE_POOL_H

#include "analyzer/diagnosis/moment.h"
#include "common/base/allocators.h"

struct private_pool {
    const struct allocator_descriptor *allocator; /* NULL if there is none */
    const char *library;                          /* its file's name; interned */
    const char *prefix; /* of its variable, as "JE_ARROW_", or ""; interned */
    int64_t bytes;      /* resident */
    bool purges_at_once;
    /* What the functions that made it grow have in malloc's blocks, such as its buffers' headers:
     * now, and at most. */
    int64_t beside_bytes, most_beside_bytes;
};

/* The one that holds most. */
struct private_pool private_pool_find(const struct moment *moment);

#endif
