# The suffix of this CPU's files.
ARCH := aarch64

# Its instructions all have one length, and need no library to decode them.
LIBDECODER :=
