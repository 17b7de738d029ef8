"""Writes traces by hand, from schema/trace_format.h, for what no recorder would write or could be made to."""
import struct
import zlib

FREE, MALLOC, RESIZE_BEGIN, RESIZED, RESIZE_FAILED, THREAD, SWITCH, TIME = 1, 2, 5, 6, 7, 9, 10, 11
MODULE, SYMBOL, FRAME, STACK, PROCESS, FORK, PROCESS_END = range(32, 39)
MMAP, MUNMAP, FAILURE, SAMPLE, SNAPSHOT, REGION, PAGES, SNAPSHOT_DONE, END = 40, 41, 46, 47, 48, 49, 50, 51, 52
BASELINE, MARK, FAILED, PEAK, PERIODIC, LAST = range(6)
FULL, SAMPLED, ATTACHED, WALKED, UNSEEN = range(5)
X86_64, AARCH64 = 62, 183
PAGE = 4096
TOP = (1 << 47) - PAGE
HEAP = 0x10000000
READ_WRITE, PRIVATE_ANONYMOUS, BY_ALLOCATOR = 3, 0x22, 1


def encode(*fields):
    """Varints from numbers, and texts from strings or bytes."""
    out = bytearray()
    for field in fields:
        if isinstance(field, (str, bytes)):
            data = field.encode() if isinstance(field, str) else field
            out += encode(len(data)) + data
            continue
        while field >= 0x80:
            out.append(field & 0x7f | 0x80)
            field >>= 7
        out.append(field)
    return bytes(out)


def zstd_frame(data):
    """A frame of stored blocks."""
    step = 1 << 17
    blocks = (struct.pack("<I", len(data[at:at + step]) << 3 | (at + step >= len(data)))[:3] + data[at:at + step]
              for at in range(0, len(data), step))
    return b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data)) + b"".join(blocks) if data else b""


def with_crc(data):
    return data + struct.pack("<I", zlib.crc32(data))


def file_header(version=1):
    return with_crc(struct.pack("<8sIIQ32sI", b"FRAGTRC\n", version, 100, 1_700_000_000_000_000_000, b"", 0))


def block(sequence, index, records, record_raw_bytes, addresses=b"", address_raw_bytes=0):
    """One block, from sections as they are stored."""
    payload = index + records + addresses
    return with_crc(struct.pack("<8I", 0x4b4c4246, sequence, len(index), len(records), record_raw_bytes,
                                len(addresses), address_raw_bytes, zlib.crc32(payload))) + payload


class Trace:
    def __init__(self, version=2, page=PAGE, machine=X86_64):
        self.version, self.page, self.machine = version, page, machine
        self.blocks = []
        self.address = self.time_us = self.current = self.thread = 0
        self.open_chunk()
        self.counts = dict.fromkeys([STACK, PROCESS, FORK, SNAPSHOT], 0)

    def open_chunk(self):
        self.index, self.records, self.addresses = bytearray(), bytearray(), bytearray()
        if self.version > 1:
            self.address = 0
            self.records += encode(self.current, self.thread, self.time_us)

    def plain(self, tag, *fields):
        if tag == THREAD:
            (self.thread,) = fields
        self.records += bytes([tag]) + encode(*fields)

    def sized(self, tag, *fields):
        """Returns the number of what it defines, if it is counted."""
        self.plain(tag, encode(*fields))
        if tag in self.counts:
            self.counts[tag] += 1
        return self.counts.get(tag)

    def heap(self, tag, address, *fields):
        self.addresses += encode(abs(address - self.address) << 2 | (address < self.address) << 1 | 1)
        self.address = address
        self.plain(tag, *fields)

    def wait(self, microseconds):
        self.time_us += microseconds
        self.plain(TIME, microseconds)

    def site(self, name):
        """Defines a stack of one frame of generated code, which has this name."""
        number = self.counts[STACK] + 1
        self.sized(SYMBOL, name)
        self.sized(FRAME, 0, 0x1000 * number, number)
        return self.sized(STACK, 0, 1, number)

    def process(self, parent=0, fork=0, allocator="jemalloc", coverage=FULL, sample_rate=1):
        pid = self.thread = 100 + self.counts[PROCESS]
        top = TOP & -self.page
        self.current = self.sized(PROCESS, pid, parent, fork, 0, 8, self.page, "made\0up", "/made", allocator, "", "",
                                  65536, top, top // 3 & -self.page, top,
                                  *([self.machine, coverage, sample_rate] if self.version > 1 else []))
        return self.current

    def switch(self, process):
        self.current = process
        self.plain(SWITCH, process)

    def map_heap(self, pages):
        self.sized(MMAP, 0, BY_ALLOCATOR, HEAP, pages * self.page, READ_WRITE, PRIVATE_ANONYMOUS)

    def snapshot(self, kind, resident, label=""):
        """`resident` has a truth value for each page of the heap, which is the only region."""
        size, resident_bytes = len(resident) * self.page, sum(resident) * self.page
        number = self.sized(SNAPSHOT, kind, 15, label, size + 1, size + 1, resident_bytes + 1)
        self.sized(REGION, HEAP, size, READ_WRITE, 0, "", *[resident_bytes] * 4)
        self.sized(PAGES, *(count for present in resident for count in (not present, present)))
        self.sized(SNAPSHOT_DONE)
        self.index += encode(number, self.current, kind, self.time_us * 1000, resident_bytes)
        return number

    def end_process(self):
        self.sized(PROCESS_END, 0, 1, 1)

    def end_block(self):
        self.blocks.append(block(len(self.blocks), bytes(self.index), zstd_frame(bytes(self.records)),
                                 len(self.records), zstd_frame(bytes(self.addresses)), len(self.addresses)))
        self.open_chunk()

    def save(self, path):
        self.sized(END, "exit")
        self.end_block()
        path.write_bytes(file_header(self.version) + b"".join(self.blocks))
        return path
