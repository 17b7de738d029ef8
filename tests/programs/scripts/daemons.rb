# Exits while threads allocate, with and without the GVL.
require "zlib"

def work(depth)
  loop { Zlib.inflate(Zlib.deflate("x" * 2000)) } if depth.zero?
  work(depth - 1)
end

4.times { Thread.new { work(30) } }
sleep 0.02
