# Allocates from many kinds of frame, each time a size of its own, and prints the frames that Perl reports.
use strict;
use threads;
use JSON::PP;
$| = 1;
our @kept;

sub frames {
    my @frames;
    for (my $level = 0; my ($file, $line, $sub, $text) = (caller $level)[ 1, 2, 3, 6 ]; $level++) {
        next if $sub eq '(eval)' and not defined $text;    # a block is no frame
        $frames[-1][0] = $sub if @frames and $sub ne '(eval)';
        push @frames, [ '<main>', $file, $line ];
    }
    return \@frames;
}

sub allocate {
    my ($size) = @_;
    my $frames = (push(@kept, []), $#{ $kept[-1] } = $size - 1, frames())[-1];
    print encode_json([ 8 * $size, $frames ]), "\n";
}

package Deep {
    sub descend { return $_[0] ? descend($_[0] - 1) : main::allocate(70_002) }
    sub DESTROY { main::allocate(70_003) }
}

threads->create(sub { allocate(70_004) })->join;
allocate(70_001);
Deep::descend(100);
{ my $object = bless [], 'Deep' }
sub by_size { allocate(70_005); 0 }
my @sorted = sort by_size 1, 2;
eval "\n" x ($_ % 7) . "allocate(@{[ 71_000 + $_ ]})" for 0 .. 29;
fork or do { allocate(70_006); exit };
wait;
sub grow { my $next = 'x' x 2000; grow($_[0] - 1) if $_[0] }
grow(5000);    # moves the array of contexts, many times
