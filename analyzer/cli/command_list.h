/* The command table, in the order that help shows. Whoever includes it defines COMMAND(name). */

/* clang-format off */
/* Recording */
COMMAND(record)

/* Reading */
COMMAND(report)
COMMAND(sql)
COMMAND(load)
COMMAND(html)

/* Comparing and predicting */
COMMAND(check)
COMMAND(diff)
COMMAND(whatif)

/* Running processes */
COMMAND(inspect)
COMMAND(attach)
COMMAND(trim)
COMMAND(top)
COMMAND(mark)

/* Other tools */
COMMAND(export)

/* Help */
COMMAND(help)
/* clang-format on */
