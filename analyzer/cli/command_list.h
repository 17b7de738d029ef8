/* The command table, in the order that help shows. Whoever includes it defines COMMAND(name). */

/* clang-format off */
/* Recording */

/* Reading */
COMMAND(report)
COMMAND(sql)
COMMAND(load)

/* Comparing and predicting */
COMMAND(check)
COMMAND(diff)

/* Running processes */

/* Other tools */

/* Help */
COMMAND(help)
/* clang-format on */
