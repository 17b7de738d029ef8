"""Drives tests/programs/window/service.c under a window, and keeps the chunks that the window drops.

Joined, they are the unbounded trace of the very same run.
"""
import contextlib
import os
import struct
import subprocess

from support import TOOL
from trace_writer import with_crc

FILE_HEADER_BYTES, CHUNK_HEADER_BYTES = 64, 36


def chunks_of(data):
    """Each whole chunk, less its magic, its sequence number and the checksum of its header."""
    at = FILE_HEADER_BYTES
    while at + CHUNK_HEADER_BYTES <= len(data):
        index, records, _, addresses = struct.unpack_from("<4I", data, at + 8)
        end = at + CHUNK_HEADER_BYTES + index + records + addresses
        if end <= len(data):
            yield data[at + 8:at + 32], data[at + CHUNK_HEADER_BYTES:end]
        at = end


def size_of(chunks):
    return sum(CHUNK_HEADER_BYTES + len(payload) for _, payload in chunks)


class Follower:
    def __init__(self, trace):
        self.trace = trace
        self.chunks = []
        self.most_event_bytes = 0
        self.checkpoint_bytes = []  # of each compaction

    def look(self):
        """Must be called before the window has moved past the last chunk seen."""
        chunks = list(chunks_of(self.trace.read_bytes()))
        self.chunks += chunks[chunks.index(self.chunks[-1]) + 1:] if self.chunks else chunks
        events = set(self.chunks).intersection(chunks)
        self.most_event_bytes = max(self.most_event_bytes, size_of(events))
        checkpoint = size_of(chunks) - size_of(events)
        if checkpoint and [checkpoint] != self.checkpoint_bytes[-1:]:
            self.checkpoint_bytes.append(checkpoint)

    def write_unbounded(self, path):
        self.look()
        path.write_bytes(self.trace.read_bytes()[:FILE_HEADER_BYTES] + b"".join(
            with_crc(b"FBLK" + struct.pack("<I", sequence) + sizes) + payload
            for sequence, (sizes, payload) in enumerate(self.chunks)))
        return path


@contextlib.contextmanager
def serving(trace, *command, flags=(), env=None, launcher=True, **options):
    words = [TOOL, "record", "-o", trace, *flags, "--", *command] if launcher else command
    with subprocess.Popen([str(word) for word in words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, bufsize=0, env={**os.environ, **(env or {})}, **options) as service:
        yield service
        service.stdin.close()
        service.said = service.stderr.read().decode()
        assert service.wait(60) == 0, service.said


def work(service, rounds, after_each=lambda: None):
    for _ in range(rounds):
        service.stdin.write(b"x")
        assert service.stdout.read(1) == b"x"
        after_each()
