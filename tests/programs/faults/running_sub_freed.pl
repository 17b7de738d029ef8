# Subroutines drop the last reference to themselves, and leave by return, die or goto. Perl frees
# each while a context still names it, and a destructor then overwrites that memory.
sub fill { my @junk = map { "\xff" x $_ } 16_000, 2000, 500, 100 }
sub Guard::DESTROY { fill() }

for my $leave ('1', 'die', 'goto &fill') {
    for (1 .. 20) {
        our $sub = eval 'my $guard = bless [], "Guard"; sub { $guard; undef $::sub; ' . '$x++; ' x 500 . "$leave }";
        eval { $sub->() };
    }
}
print "ok\n";
