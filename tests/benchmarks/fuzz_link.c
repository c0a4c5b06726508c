/* A libFuzzer target for the link. An input is the raw bytes on the line; the mutator parses frames,
 * so that most inputs pass the CRC check. Beyond the sanitizers' checks, every reply must be an intact
 * frame, must answer an intact request, and must carry that request's sequence number. */
#include <stdlib.h>
#include <string.h>

#include "link.h"
#include "link_config.h"
#include "model.h"

enum { END = 0x7E, ESCAPE = 0x7D, BUFFER_BYTES = 4096 };

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static uint8_t sent[BUFFER_BYTES];
static size_t sent_count;

void link_send(uint8_t byte) { sent[sent_count++] = byte; }
uint32_t link_get_elapsed_ticks(void) { return 0x7E7D; }
void link_set_outputs(uint8_t outputs) { (void)outputs; }

/* Coverage of the helpers' branches would misdirect the fuzzer. */
#define UNINSTRUMENTED __attribute__((no_sanitize("coverage"), noinline)) static

/* Bit by bit, so that it shares nothing with the link's implementation. */
UNINSTRUMENTED uint16_t compute_crc(const uint8_t *bytes, size_t count)
{
    uint16_t crc = 0xFFFF;
    while (count--) {
        crc ^= (uint16_t)(*bytes++ << 8);
        for (int bit = 0; bit < 8; bit++) crc = (uint16_t)(crc << 1 ^ (crc >> 15 ? 0x1021 : 0));
    }
    return crc;
}

UNINSTRUMENTED size_t unescape_frame(const uint8_t *bytes, size_t count, uint8_t *body)
{
    size_t length = 0;
    for (size_t index = 0; index < count; index++) {
        if (bytes[index] == ESCAPE && ++index < count) body[length++] = bytes[index] ^ 0x20;
        else if (index < count && bytes[index] != END) body[length++] = bytes[index];
    }
    return length;
}

UNINSTRUMENTED size_t encode_frame(uint8_t *body, size_t length, uint8_t *bytes)
{
    const uint16_t crc = compute_crc(body, length);
    size_t count = 0;
    body[length++] = (uint8_t)(crc >> 8);
    body[length++] = (uint8_t)crc;
    for (size_t index = 0; index < length; index++) {
        const int needs_escape = body[index] == END || body[index] == ESCAPE;
        if (needs_escape) bytes[count++] = ESCAPE;
        bytes[count++] = needs_escape ? body[index] ^ 0x20 : body[index];
    }
    bytes[count++] = END;
    return count;
}

UNINSTRUMENTED void check_reply(const uint8_t *bytes, size_t count)
{
    static uint8_t request[BUFFER_BYTES], reply[BUFFER_BYTES];
    const size_t request_bytes = unescape_frame(bytes, count - 1, request), reply_bytes = unescape_frame(sent, sent_count, reply);
    if (bytes[count - 1] != END || request_bytes < 4 || compute_crc(request, request_bytes)) abort();
    if (sent[sent_count - 1] != END || reply_bytes < 4 || compute_crc(reply, reply_bytes)) abort();
    if (reply[1] != request[1] || (reply[0] != 0xFF && reply[0] != (request[0] | 0x80))) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t hello[4] = {0, 0}, bytes[16];
    size_t start = 0;
    link_start(64);
    for (size_t index = 0; index < size; index++) {
        sent_count = 0;
        link_receive(data[index]);
        if (sent_count) check_reply(data + start, index + 1 - start);
        if (data[index] == END) start = index + 1;
    }
#if LINK_PANEL
    if (size % 2) link_handle_button_press();
#endif
    /* After any input, one END and a hello must open the link. */
    link_receive(END);
    sent_count = 0;
    for (size_t index = 0, count = encode_frame(hello, 2, bytes); index < count; index++) link_receive(bytes[index]);
    if (sent_count < 2 || sent[1] != 0x80) abort();
    return 0;
}

/* Mutates the raw bytes, or mutates a frame and recomputes its CRC, or appends the next request in sequence. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    static uint8_t body[BUFFER_BYTES], bytes[2 * BUFFER_BYTES];
    const int choice = rand_r(&seed) % 3;
    if (choice == 0 || size == 0) return LLVMFuzzerMutate(data, size, max_size);

    size_t start = (size_t)rand_r(&seed) % size, end = start;
    while (start > 0 && data[start - 1] != END) start--;
    while (end < size && data[end++] != END) continue;
    size_t length = unescape_frame(data + start, end - start, body);
    if (choice == 1) {
        length = LLVMFuzzerMutate(body, length > 2 ? length - 2 : 1, max_size);
    } else {
        const size_t payload_sizes[] = {
            0, 0, MODEL_INPUTS * sizeof(model_input_t), MODEL_OUTPUTS * sizeof(model_output_t), 0};
        body[0] = (uint8_t)(rand_r(&seed) % 5);
        body[1]++;
        length = 2 + payload_sizes[body[0]];
        for (size_t index = 2; index < length; index++) body[index] = (uint8_t)rand_r(&seed);
        start = end;
    }
    const size_t count = encode_frame(body, length, bytes);
    if (size - (end - start) + count > max_size) return LLVMFuzzerMutate(data, size, max_size);
    memmove(data + start + count, data + end, size - end);
    memcpy(data + start, bytes, count);
    return size - (end - start) + count;
}
