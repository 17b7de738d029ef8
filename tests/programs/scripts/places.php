<?php
// Allocates from many kinds of frame, each time a size of its own, and prints the frames that PHP reports.
// Run it with USE_ZEND_ALLOC=0, so that strings come from malloc.
function allocate(int $words)
{
    [$kept, $calls, $file, $line] = [str_repeat("x", 8 * $words - 32), debug_backtrace(), __FILE__, __LINE__];
    $frames = [];
    // Each call has the function that was called, and its caller's place unless that is native.
    foreach ([...$calls, ["function" => "eval"]] as $call) {
        $name = isset($call["class"]) ? "$call[class]::$call[function]" : $call["function"];
        if ($file !== null)
            $frames[] = [$name == "eval" ? "{main}" : $name, $file, $line];
        [$file, $line] = [$call["file"] ?? null, $call["line"] ?? null];
    }
    echo json_encode([8 * $words, $frames]), "\n";
}

class Deep
{
    static function descend(int $depth)
    {
        $depth ? self::descend($depth - 1) : allocate(70002);
    }

    function __destruct()
    {
        allocate(70003);
    }
}

function generate()
{
    yield 1;
    allocate(70004);
}

allocate(70001);
Deep::descend(100);
new Deep();
foreach (generate() as $_);
array_map(fn ($words) => allocate($words), [70005]);
(new Fiber(fn () => allocate(70006)))->start();
for ($number = 0; $number < 30; $number++) // dead code leaves its address to the next
    eval(str_repeat("\n", $number % 7) . "allocate(71000 + $number);");
