# Allocates from many kinds of frame, each time a size of its own, and prints the frames that Ruby reports.
require "json"
$stdout.sync = true
KEPT = []

def allocate(size)
  frames = [KEPT << "x" * (size - 1), caller_locations(0)].last
  # Since 3.4 a label starts with the method's class.
  puts JSON.generate([size, frames.map { |frame| [frame.label.sub(/\w+[#.]/, ""), frame.path, frame.lineno] }])
end

def descend(depth)
  depth.zero? ? allocate(70_002) : descend(depth - 1)
end

allocate(70_001)
descend(100)
Thread.new { allocate(70_003) }.join
Fiber.new { allocate(70_004) }.resume
GC.compact
allocate(70_005)
300.times do |number| # dead code leaves its address to the next
  eval("allocate(#{71_000 + number})", binding, "snippet#{number}", number % 7 + 1)
  GC.start if (number % 50).zero?
end
Process.wait(fork { allocate(70_006) })
