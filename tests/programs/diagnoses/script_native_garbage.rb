# Each image owns a megabyte that Ruby does not count, and is dropped at once. One collection has shown
# that they are garbage.
# expect-problem: true
# expect-cause: uncollected
# expect-text: GC\.start
# reject: this is a leak
require "fiddle"

LIBC = Fiddle::Handle::DEFAULT
MALLOC = Fiddle::Function.new(LIBC["malloc"], [Fiddle::TYPE_SIZE_T], Fiddle::TYPE_VOIDP)
MEMSET = Fiddle::Function.new(LIBC["memset"], [Fiddle::TYPE_VOIDP, Fiddle::TYPE_INT, Fiddle::TYPE_SIZE_T], Fiddle::TYPE_VOID)

def mark(label)
  Fiddle::Function.new(LIBC["fragtrace_mark"], [Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOID).call(label)
rescue Fiddle::DLError
  nil
end

def render
  image = MALLOC.call(1 << 20) # culprit
  image.free = LIBC["free"]
  MEMSET.call(image, 1, 1 << 20)
end

GC.disable
2.times do |round|
  GC.start
  100.times { render }
end
mark("idle")
