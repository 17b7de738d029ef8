#include "preload/shim/unwind/tables.h"

#include <string.h>

/* How a pointer is encoded: its format, and what it counts from. */
enum {
    FORMAT_WORD = 0,
    FORMAT_NUMBER = 1,
    FORMAT_4_BYTES = 3, /* 2 and 4 are half and twice that */
    FORMAT_8_BYTES = 4,
    FORMAT_SIZE_MASK = 7,
    FORMAT_SIGNED = 8,
    FORMAT_MASK = 15,
    FROM_ITSELF = 0x10,
    FROM_INDEX = 0x30,
    FROM_MASK = 0x70,
};

/* An entry of the sorted table in .eh_frame_hdr. Both count from the start of that section. */
struct index_entry {
    int32_t function, description;
};

struct bytes bytes_take(struct bytes *bytes, uint64_t size)
{
    bytes->failed |= size > (size_t)(bytes->end - bytes->at);
    const uint8_t *start = bytes->failed ? bytes->end : bytes->at;
    bytes->at = bytes->failed ? bytes->end : start + size;
    return (struct bytes){start, bytes->at, bytes->failed};
}

uint64_t bytes_fixed(struct bytes *bytes, size_t size)
{
    struct bytes field = bytes_take(bytes, size);
    uint64_t value = 0;
    while (field.end > field.at)
        value = value << 8 | *--field.end;
    return value;
}

static int64_t extend_sign(uint64_t value, size_t bits)
{
    return bits < 64 ? (int64_t)(value << (64 - bits)) >> (64 - bits) : (int64_t)value;
}

int64_t bytes_fixed_signed(struct bytes *bytes, size_t size)
{
    return extend_sign(bytes_fixed(bytes, size), 8 * size);
}

static uint64_t read_number(struct bytes *bytes, size_t *bits)
{
    uint64_t value = 0, byte;
    *bits = 0;
    do {
        byte = bytes_fixed(bytes, 1);
        value |= *bits < 64 ? (byte & 0x7f) << *bits : 0;
        *bits += 7;
    } while (byte & 0x80);
    return value;
}

uint64_t bytes_number(struct bytes *bytes)
{
    size_t bits;
    return read_number(bytes, &bits);
}

int64_t bytes_signed_number(struct bytes *bytes)
{
    size_t bits;
    uint64_t value = read_number(bytes, &bits);
    return extend_sign(value, bits);
}

static uintptr_t read_pointer(struct bytes *bytes, unsigned encoding)
{
    unsigned format = encoding & FORMAT_SIZE_MASK, from = encoding & FROM_MASK;
    uintptr_t base = from == FROM_ITSELF ? (uintptr_t)bytes->at : 0;
    bool is_signed = encoding & FORMAT_SIGNED;
    bytes->failed |= format > FORMAT_8_BYTES || from > FROM_ITSELF;
    if (format == FORMAT_NUMBER)
        return base + (is_signed ? (uintptr_t)bytes_signed_number(bytes) : bytes_number(bytes));
    size_t size = format == FORMAT_WORD ? sizeof base : (size_t)1 << (format - 1);
    return base +
           (is_signed ? (uintptr_t)bytes_fixed_signed(bytes, size) : bytes_fixed(bytes, size));
}

static struct bytes module_from(const struct loaded_module *module, uintptr_t address)
{
    const uint8_t *end = (const uint8_t *)module->extent.start + module->extent.bytes;
    bool inside = extent_contains(module->extent, address);
    return (struct bytes){inside ? (const uint8_t *)address : end, end, !inside};
}

/* The last description that starts at or before the address; 0 if there is none. */
static uintptr_t search_index(const struct loaded_module *module, uintptr_t address)
{
    uintptr_t index = (uintptr_t)module->frame_index;
    struct bytes header = module_from(module, index);
    uint64_t version = bytes_fixed(&header, 1);
    unsigned encodings = (unsigned)bytes_fixed(&header, 2);
    if (version != 1 || bytes_fixed(&header, 1) != (FROM_INDEX | FORMAT_SIGNED | FORMAT_4_BYTES))
        return 0;
    read_pointer(&header, encodings & 0xff); /* of .eh_frame */
    size_t low = 0, high = read_pointer(&header, encodings >> 8);
    const struct index_entry *entries = (const void *)header.at;
    if (bytes_take(&header, (uint64_t)high * sizeof *entries).failed)
        return 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (index + (uintptr_t)entries[middle].function <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? index + (uintptr_t)entries[low - 1].description : 0;
}

/* What follows the length of the record at that address. */
static struct bytes record_at(const struct loaded_module *module, uintptr_t address)
{
    struct bytes rest = module_from(module, address);
    uint64_t length = bytes_fixed(&rest, 4);
    return bytes_take(&rest, length != UINT32_MAX ? length : bytes_fixed(&rest, 8));
}

struct augmentation {
    bool has_data;
    unsigned pointer_encoding;
};

/* Each of the letters may have data. Those that are not known here have none. */
static struct augmentation read_augmentation(struct bytes *record, struct bytes letters,
                                             struct frame_description *found)
{
    struct augmentation read = {bytes_fixed(&letters, 1) == 'z', FORMAT_WORD};
    struct bytes data = bytes_take(record, read.has_data ? bytes_number(record) : 0);
    for (; letters.at < letters.end; letters.at++) {
        if (*letters.at == 'R')
            read.pointer_encoding = (unsigned)bytes_fixed(&data, 1);
        else if (*letters.at == 'P')
            read_pointer(&data, bytes_fixed(&data, 1) & FORMAT_MASK);
        else if (*letters.at == 'L')
            bytes_fixed(&data, 1);
        found->is_signal_frame |= *letters.at == 'S';
    }
    record->failed |= data.failed;
    return read;
}

static struct augmentation read_common(struct bytes record, struct frame_description *found)
{
    record.failed |= bytes_fixed(&record, 4) != 0;
    uint64_t version = bytes_fixed(&record, 1);
    struct bytes letters =
        bytes_take(&record, strnlen((const char *)record.at, (size_t)(record.end - record.at)) + 1);
    record.failed |= version != 1 && version != 3;
    found->code_factor = bytes_number(&record);
    found->data_factor = bytes_signed_number(&record);
    found->return_column = version == 1 ? bytes_fixed(&record, 1) : bytes_number(&record);
    struct augmentation augmentation = read_augmentation(&record, letters, found);
    found->common = record;
    return augmentation;
}

bool frame_description_at(const struct loaded_module *module, uintptr_t address,
                          struct frame_description *found)
{
    *found = (struct frame_description){0};
    struct bytes record = record_at(module, search_index(module, address));
    uintptr_t common = (uintptr_t)record.at;
    common -= (uintptr_t)bytes_fixed(&record, 4);
    if (record.failed)
        return false;
    struct augmentation augmentation = read_common(record_at(module, common), found);
    found->start = read_pointer(&record, augmentation.pointer_encoding);
    uintptr_t size = read_pointer(&record, augmentation.pointer_encoding & FORMAT_MASK);
    bytes_take(&record, augmentation.has_data ? bytes_number(&record) : 0);
    found->own = record;
    return !record.failed && !found->common.failed && address - found->start < size;
}
