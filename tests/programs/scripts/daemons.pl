# Exits while detached threads allocate, and while others end.
use strict;
use threads;

sub work {
    my ($depth, $turns) = @_;
    return work($depth - 1, $turns) if $depth;
    while ($turns--) { my @rows = map { 'x' x $_ } 2000 .. 2010 }
}

threads->create(\&work, 30, $_)->detach for 10, 1e9, 100, 1e9;
select undef, undef, undef, 0.02;
