# A service that decodes a burst of documents for each line of input, and keeps one in fifty.
require "json"

def decode(number)
  JSON.parse(JSON.generate({id: number, body: (number % 10).to_s * (2000 + number * 7919 % 6000)}))
end

def burst
  threads = (0...20_000).each_slice(5000).map { |numbers| Thread.new { numbers.map { |number| decode(number) } } }
  threads.flat_map { |thread| thread.value.slice!(0..) }.each_slice(50).map(&:first)
end

$stdout.sync = true
kept = []
puts "ready"
while $stdin.gets
  kept += Thread.new { burst }.value
  GC.start
  puts(kept.count { |document| document == decode(document["id"]) })
end
