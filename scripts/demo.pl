# A session cache after a busy hour: most entries have expired, yet the process is no smaller.
use strict;
use warnings;

sub resident_mib {
    open my $status, '<', '/proc/self/status' or die "cannot read my own status: $!";
    return map { /^VmRSS:\s+(\d+)/ ? $1 / 1024 : () } <$status>;
}

our %sessions;
$sessions{$_} = 'x' x (400 + $_ % 800) for 1 .. 200_000;
printf "%d sessions, %d MiB resident\n", scalar keys %sessions, resident_mib;

$_ % 10 and delete $sessions{$_} for 1 .. 200_000;
printf "%d sessions, %d MiB resident\n", scalar keys %sessions, resident_mib;
sleep 2;
