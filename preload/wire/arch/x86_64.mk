# The suffix of this CPU's files.
ARCH := x86

# The library that decodes its instructions, for the recorder.
LIBDECODER := -lZydis
