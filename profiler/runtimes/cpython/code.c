/* Reports each code object once, and notices when another has taken its address. */
#include "watcher.h"

enum { MOST_HEADER_BYTES = 512, SUMMED_BYTES = 192, MOST_TEXT_BYTES = 16384, MOST_LINES_BYTES = 1 << 20 };
enum { FILE_PART, NAME_PART, LINES_PART, PARTS };

/* These follow an object's type, in every version. */
enum { SIZE_AFTER_TYPE = 8, TYPE_NAME_AFTER_TYPE = 16, CONTENT_AFTER_TYPE = 24 };
/* These precede it. From 3.14 the top of the one count holds flags; without the GIL there are two. */
enum { FLAG_BITS = 16, TYPE_WITHOUT_GIL = 24, LOCAL_COUNT = 12, SHARED_COUNT = 16, SHARED_FLAG_BITS = 2 };

static uint64_t word_at(const char *header, uint64_t offset) {
    uint64_t word = 0;
    if (offset <= MOST_HEADER_BYTES - 8) memcpy(&word, header + offset, 8);
    return word;
}

static uint64_t sum_of(uint64_t sum, const char *bytes, size_t size) {
    while (size--) sum = (sum ^ (uint8_t)*bytes++) * 0x100000001B3;
    return sum;
}

static uint64_t header_sum(const Layout *layout, const char *header) {
    uint64_t fixed[] = {
        word_at(header, layout->object_type), word_at(header, layout->object_type + SIZE_AFTER_TYPE),
        word_at(header, layout->code_file),   word_at(header, layout->code_name),
        word_at(header, layout->code_lines),  (uint32_t)word_at(header, layout->code_first_line)};
    return sum_of(1, (char *)fixed, sizeof fixed);
}

/* A torn stack can point at a freed object, which keeps its type while its strings are reused.
 * Its reference count is then zero, or the allocator's link to another free block. */
static bool is_alive(const Layout *layout, const char *header) {
    if (layout->object_type == TYPE_WITHOUT_GIL)
        return (uint32_t)word_at(header, LOCAL_COUNT) || word_at(header, SHARED_COUNT) >> SHARED_FLAG_BITS;
    uint64_t count = word_at(header, 0) << FLAG_BITS >> FLAG_BITS;
    return count && count <= UINT32_MAX;
}

static size_t header_bytes(const Layout *layout) { return Py_MIN(layout->code_instructions, MOST_HEADER_BYTES); }

/* A freed object's successor often gets the same addresses for its parts, so their text counts. */
static bool is_unchanged(const Process *process, pid_t tid, const Code *code) {
    char header[MOST_HEADER_BYTES] = {0}, parts[PARTS * SUMMED_BYTES];
    size_t size = code->parts[0].iov_len + code->parts[1].iov_len + code->parts[2].iov_len;
    struct iovec here[] = {{header, header_bytes(&process->layout)}, {parts, size}};
    struct iovec there[] = {{(void *)code->address, here[0].iov_len}, code->parts[0], code->parts[1], code->parts[2]};
    return process_vm_readv(tid, here, 2, there, 1 + PARTS, 0) == (ssize_t)(here[0].iov_len + size) &&
           is_alive(&process->layout, header) &&
           sum_of(header_sum(&process->layout, header), parts, size) == code->checksum;
}

static bool is_code_type(Process *process, pid_t tid, uint64_t type) {
    uint64_t name_address;
    char name[sizeof "code"];
    if (!process->code_type &&
        read_remote(tid, type + process->layout.object_type + TYPE_NAME_AFTER_TYPE, &name_address, 8) &&
        read_remote(tid, name_address, name, sizeof name) && !memcmp(name, "code", sizeof name))
        process->code_type = type;
    return type && type == process->code_type;
}

/* An instance of a subclass of `str` keeps its characters elsewhere, and reads as empty. */
static bool find_text(const Layout *layout, pid_t tid, uint64_t object, struct iovec *text, uint32_t *width) {
    struct {
        uint64_t length, hash;
        uint32_t state;
    } __attribute__((packed)) head;
    if (!read_remote(tid, object + layout->object_type + SIZE_AFTER_TYPE, &head, sizeof head)) return false;
    uint32_t state = head.state >> layout->text_kind_shift % 32;
    bool is_compact = state & 8, is_ascii = state & 16;
    *width = state & 7;
    text->iov_base = (void *)(object + (is_ascii ? layout->ascii_start : layout->text_start));
    text->iov_len = is_compact ? Py_MIN(head.length, MOST_TEXT_BYTES / 4) * *width : 0;
    return *width == 1 || *width == 2 || *width == 4;
}

static bool report(Process *process, pid_t tid, uint64_t address, Code *slot) {
    const Layout *layout = &process->layout;
    char header[MOST_HEADER_BYTES] = {0};
    if (!read_remote(tid, address, header, header_bytes(layout)) || !is_alive(layout, header) ||
        !is_code_type(process, tid, word_at(header, layout->object_type)))
        return false;
    CodeRecord record = {CODE_RECORD, process->code_count + 1, slot->number, word_at(header, layout->code_first_line)};
    uint64_t lines = word_at(header, layout->code_lines) + layout->object_type, lines_bytes;
    struct iovec there[PARTS];
    if (!find_text(layout, tid, word_at(header, layout->code_file), &there[FILE_PART], &record.file_width) ||
        !find_text(layout, tid, word_at(header, layout->code_name), &there[NAME_PART], &record.name_width) ||
        !read_remote(tid, lines + SIZE_AFTER_TYPE, &lines_bytes, 8) || lines_bytes > MOST_LINES_BYTES)
        return false;
    there[LINES_PART] = (struct iovec){(void *)(lines + CONTENT_AFTER_TYPE), lines_bytes};
    record.file_bytes = there[FILE_PART].iov_len;
    record.name_bytes = there[NAME_PART].iov_len;
    record.lines_bytes = lines_bytes;
    size_t size = record.file_bytes + record.name_bytes + record.lines_bytes;
    char *target = room_for_record(process, sizeof record + size);
    if (!target) return false;
    char *content = target + sizeof record;
    if (process_vm_readv(tid, &(struct iovec){content, size}, 1, there, PARTS, 0) != (ssize_t)size) return false;

    Code code = {.address = address, .checksum = header_sum(layout, header), .number = record.code};
    code.instruction_count = word_at(header, layout->object_type + SIZE_AFTER_TYPE);
    for (int part = 0; part < PARTS; content += there[part++].iov_len) {
        /* Paths differ at their ends. */
        size_t summed = Py_MIN(there[part].iov_len, SUMMED_BYTES), skipped = there[part].iov_len - summed;
        code.parts[part] = (struct iovec){(char *)there[part].iov_base + skipped, summed};
        code.checksum = sum_of(code.checksum, content + skipped, summed);
    }
    if (!is_unchanged(process, tid, &code)) return false; /* It was freed while we read. */
    memcpy(target, &record, sizeof record);
    process->record_bytes += sizeof record + size;
    process->code_count++;
    *slot = code;
    return true;
}

const Code *code_at(Process *process, pid_t tid, uint64_t address) {
    Code *slot = &process->scratch->codes[(address * 0x9E3779B97F4A7C15 >> 32) % CODE_SLOTS];
    bool is_known = slot->number && slot->address == address &&
                    (slot->checked_in == process->walks || is_unchanged(process, tid, slot));
    if (!is_known && !report(process, tid, address, slot)) return NULL;
    slot->checked_in = process->walks;
    return slot;
}
