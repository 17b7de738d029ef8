# Threads take turns, under the interpreter's lock, to build and drop large responses.
require "fiddle"

def call(name, type, argument)
  Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], [type], Fiddle::TYPE_VOID).call(argument)
rescue Fiddle::DLError
  nil
end

def checkpoint(label)
  call("fragtrace_mark", Fiddle::TYPE_VOIDP, label)
  anonymous = File.read("/proc/self/status")[/RssAnon:\s*(\d+)/, 1].to_i * 1024
  puts %({"label": "#{label}", "anonymous": #{anonymous}})
end

recent = Array.new(2000)
done = Queue.new
10.times do |number|
  Thread.new do
    random = Random.new(number)
    4.times do
      rows = Array.new(4000) { "r" * random.rand(1000..5000) }
      100.times { recent[random.rand(2000)] = "k" * random.rand(700..1500) }
      rows.clear
      Thread.pass
    end
    done << number
    sleep
  end
end
10.times { done.pop }
GC.start
checkpoint("idle")
call("malloc_trim", Fiddle::TYPE_SIZE_T, 0)
checkpoint("trimmed")
