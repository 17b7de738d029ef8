# Builds and drops many small hashes and strings.
use strict;
use warnings;

my $total = 0;
for my $batch (1 .. 12) {
    my %rows = map { ("row-$batch-$_" => { id => $_, tags => ["a$_", "b$_"] }) } 1 .. 40000;
    $total += length join ',', sort keys %rows;
}
print "$total\n";
