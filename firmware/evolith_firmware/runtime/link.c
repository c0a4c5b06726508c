#include "link.h"

#include "link_config.h"
#include "model.h"

/* Payloads are used in place, as the model's own arrays. */
#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "the link needs a little-endian processor"
#endif

enum { VERSION = 1, END = 0x7E, ESCAPE = 0x7D, ESCAPE_MASK = 0x20 };
enum { HELLO, RESET, STEP, OBSERVE, TIME, REPLY = 0x80, REJECT = 0xFF };
enum { NOT_OPEN = 1, OUT_OF_ORDER };
enum { HEADER_BYTES = 2, CRC_BYTES = 2 };

#define CRC_INITIAL 0xFFFFu
#define INPUT_BYTES (MODEL_INPUTS * sizeof(model_input_t))
#define OUTPUT_BYTES (MODEL_OUTPUTS * sizeof(model_output_t))
#if LINK_SHOWS_STATE
#define REPLY_BYTES (1 + OUTPUT_BYTES + sizeof state.registers)
#else
#define REPLY_BYTES (1 + OUTPUT_BYTES)
#endif

#ifdef MODEL_REGISTERS
static model_state state;
#endif

/* This buffer receives the payload and then the CRC. */
static union {
    uint8_t bytes[(INPUT_BYTES > OUTPUT_BYTES ? INPUT_BYTES : OUTPUT_BYTES) + CRC_BYTES];
    model_input_t inputs[MODEL_INPUTS + 1];
    model_output_t measured[MODEL_OUTPUTS];
} payload;

static struct {
    uint8_t header[HEADER_BYTES];
    uint8_t escape_mask;
    uint8_t is_open;
    uint8_t expected_sequence;
    uint16_t length; /* stops counting once the frame is too long for any request */
    uint16_t crc;
    uint16_t buffer_bytes;
} receiver;

/* The replies to the latest steps, indexed by sequence number. */
static uint8_t reply_cache[LINK_WINDOW][REPLY_BYTES];

#ifdef LINK_TICKS_PER_SECOND
static uint32_t step_ticks;
#define SAMPLE_TIMER() (step_ticks = link_get_elapsed_ticks())
#else
#define SAMPLE_TIMER() (void)0
#endif

/* CRC-16/CCITT-FALSE, a byte at a time with no table. */
static uint16_t update_crc(uint16_t crc, uint8_t byte)
{
    unsigned folded = (unsigned)(crc >> 8) ^ byte;
    folded ^= folded >> 4;
    return (uint16_t)((unsigned)crc << 8 ^ folded << 12 ^ folded << 5 ^ folded);
}

static uint16_t send_escaped(uint16_t crc, uint8_t byte)
{
    if (byte == END || byte == ESCAPE) {
        link_send(ESCAPE);
        link_send((uint8_t)(byte ^ ESCAPE_MASK));
    } else {
        link_send(byte);
    }
    return update_crc(crc, byte);
}

static void send_reply(uint8_t code, const uint8_t *bytes, unsigned byte_count)
{
    uint16_t crc = send_escaped(send_escaped(CRC_INITIAL, code), receiver.header[1]);
    while (byte_count--) crc = send_escaped(crc, *bytes++);
    send_escaped(0, (uint8_t)(crc >> 8));
    send_escaped(0, (uint8_t)crc);
    link_send(END);
}

static void copy_bytes(uint8_t *destination, const void *source, unsigned byte_count)
{
    const uint8_t *bytes = (const uint8_t *)source;
    while (byte_count--) *destination++ = *bytes++;
}

static void handle_hello_request(void)
{
    static const uint8_t identity[] = {VERSION, LINK_HASH_BYTES, LINK_WINDOW};
    uint8_t hello_reply[sizeof identity + sizeof receiver.buffer_bytes];
    copy_bytes(hello_reply, identity, sizeof identity);
    copy_bytes(hello_reply + sizeof identity, &receiver.buffer_bytes, sizeof receiver.buffer_bytes);
    receiver.is_open = 1;
    receiver.expected_sequence = (uint8_t)(receiver.header[1] + 1);
    link_send(END);
    send_reply(HELLO | REPLY, hello_reply, sizeof hello_reply);
}

static void handle_step_request(uint8_t *reply)
{
    model_output_t out[MODEL_OUTPUTS];
#if LINK_INPUT_IS_BIT
    for (unsigned i = 0; i != MODEL_INPUTS; i++) payload.bytes[i] &= 1;
#endif
    SAMPLE_TIMER();
#ifdef MODEL_REGISTERS
    reply[0] = (uint8_t)model_step(&state, payload.inputs, out);
#else
    reply[0] = (uint8_t)model_predict(payload.inputs, out);
#endif
    SAMPLE_TIMER();
#if LINK_PANEL
    uint8_t output_bits = 0;
    for (unsigned i = MODEL_OUTPUTS; i--;) output_bits = (uint8_t)(output_bits << 1 | (out[i] != 0));
    link_set_outputs(output_bits);
#endif
    copy_bytes(reply + 1, out, OUTPUT_BYTES);
#if LINK_SHOWS_STATE
    copy_bytes(reply + 1 + OUTPUT_BYTES, state.registers, sizeof state.registers);
#endif
}

static void execute_request(uint8_t code, uint8_t *reply)
{
    if (code == STEP) handle_step_request(reply);
#ifdef MODEL_REGISTERS
    if (code == RESET) model_reset(&state);
#endif
#if LINK_PANEL
    if (code == RESET) link_set_outputs(0);
#endif
#if LINK_OBSERVES
    if (code == OBSERVE) model_observe(&state, payload.measured);
#endif
}

static int is_well_formed(uint8_t code, unsigned payload_bytes)
{
    if (code == STEP) return payload_bytes == INPUT_BYTES;
    if (code == OBSERVE) return LINK_OBSERVES && payload_bytes == OUTPUT_BYTES;
#ifdef LINK_TICKS_PER_SECOND
    if (code == TIME) return payload_bytes == 0;
#endif
    return code <= RESET && payload_bytes == 0;
}

static void handle_request(uint8_t code, uint8_t sequence)
{
    const uint8_t sequence_lag = (uint8_t)(receiver.expected_sequence - sequence);
    uint8_t *reply = reply_cache[sequence % LINK_WINDOW];
    if (code == HELLO) {
        handle_hello_request();
    } else if (!receiver.is_open || sequence_lag > LINK_WINDOW) {
        const uint8_t reason = receiver.is_open ? OUT_OF_ORDER : NOT_OPEN;
        send_reply(REJECT, &reason, 1);
    } else {
        if (sequence_lag == 0) {
            receiver.expected_sequence++;
            execute_request(code, reply);
        }
#ifdef LINK_TICKS_PER_SECOND
        if (code == TIME) {
            const uint32_t timing[] = {step_ticks, LINK_TICKS_PER_SECOND};
            send_reply(TIME | REPLY, (const uint8_t *)timing, sizeof timing);
            return;
        }
#endif
        send_reply((uint8_t)(code | REPLY), reply, code == STEP ? REPLY_BYTES : 0);
    }
}

static void start_frame(void)
{
    receiver.length = 0;
    receiver.escape_mask = 0;
    receiver.crc = CRC_INITIAL;
}

void link_start(uint16_t buffer_bytes)
{
    receiver.buffer_bytes = buffer_bytes;
    receiver.is_open = 0;
    start_frame();
#ifdef MODEL_REGISTERS
    model_reset(&state);
#endif
}

#if LINK_PANEL
void link_handle_button_press(void)
{
    receiver.is_open = 0;
    start_frame();
    payload.bytes[0] = 1;
    handle_step_request(reply_cache[0]);
}
#endif

void link_receive(uint8_t byte)
{
    const unsigned length = receiver.length;
    if (byte == END) {
        if (receiver.crc == 0 && length >= HEADER_BYTES + CRC_BYTES &&
            is_well_formed(receiver.header[0], length - HEADER_BYTES - CRC_BYTES))
            handle_request(receiver.header[0], receiver.header[1]);
        start_frame();
    } else if (byte == ESCAPE && !receiver.escape_mask) {
        receiver.escape_mask = ESCAPE_MASK;
    } else if (length <= HEADER_BYTES + sizeof payload.bytes) {
        byte ^= receiver.escape_mask;
        receiver.escape_mask = 0;
        receiver.crc = update_crc(receiver.crc, byte);
        receiver.length++;
        if (length < HEADER_BYTES) receiver.header[length] = byte;
        else if (length < HEADER_BYTES + sizeof payload.bytes) payload.bytes[length - HEADER_BYTES] = byte;
    }
}
