/* Fills its heap in one of three ways, prints "idle", and waits for the end of its input.
 *
 *   waiting_service survivors|table|leak
 */
#include "scenarios/scenario.h"

enum { RECORDS = 40000, RECORD_BYTES = 1000, KEPT_ONE_IN = 50, ROUNDS = 5 };

static void *volatile records[RECORDS];

static NOINLINE void *new_record(void)
{
    return memset(malloc(RECORD_BYTES), 1, RECORD_BYTES);
}

int main(int count, char **words)
{
    require(count == 2, "usage");
    for (int i = 0; i < RECORDS; i++) {
        records[i] = new_record();
        if (strcmp(words[1], "leak") == 0 && (i + 1) % (RECORDS / ROUNDS) == 0)
            checkpoint("round");
    }
    for (int i = 0; strcmp(words[1], "survivors") == 0 && i < RECORDS; i++) {
        if ((i + 1) % KEPT_ONE_IN != 0)
            free(records[i]);
    }
    checkpoint("idle");
    while (getchar() != EOF)
        continue;
    return 0;
}
