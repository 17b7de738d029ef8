# The suffix of this CPU's files, and libunwind's libraries for its 64-bit and 32-bit programs.
ARCH := x86
LIBUNWIND := -lunwind-x86_64
LIBUNWIND32 := -lunwind-x86

# The library that decodes its instructions, for the recorder.
LIBDECODER := -lZydis
