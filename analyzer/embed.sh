#!/bin/sh
# Prints a C file that embeds the named files as the table that store/resources.h declares.
set -eu

echo '#include "analyzer/store/resources.h"'
number=0
for file; do
    number=$((number + 1))
    cat <<END
__asm__(".pushsection .rodata; resource_$number: .incbin \\"$file\\"; .byte 0; .popsection");
extern const char resource_${number}[] __attribute__((visibility("hidden")));
END
done

echo 'const struct resource resources[] = {'
number=0
for file; do
    number=$((number + 1))
    echo "    {\"$file\", resource_$number, $(wc -c <"$file")},"
done
echo '    {0},'
echo '};'
