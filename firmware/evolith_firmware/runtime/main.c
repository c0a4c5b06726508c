/* The main loop, the button, and the ring buffer that queues requests during a step or a reply. */
#include "model.h"
#include "port.h"

/* More than the 184 bytes that arrive during a USB adapter's 16 ms round trip. */
#define RX_BUFFER_BYTES 192

/* Only the interrupt writes `head`, and only the main loop writes `tail`. Single bytes need no lock. */
static volatile uint8_t rx_buffer[RX_BUFFER_BYTES + 1], head, tail;

static uint8_t get_next_index(uint8_t index) { return index == RX_BUFFER_BYTES ? 0 : (uint8_t)(index + 1); }

int rx_buffer_has_data(void) { return head != tail; }

int rx_buffer_has_space(void) { return get_next_index(head) != tail; }

void rx_buffer_push(uint8_t byte)
{
    rx_buffer[head] = byte;
    head = get_next_index(head);
}

#if LINK_PANEL
/* In ticks of 4 ms. A host that has sent nothing for 5 s has timed out or disconnected. */
enum { DEBOUNCE_TICKS = 5, HOST_TIMEOUT_TICKS = 1250 };

static volatile uint8_t is_tick_pending;
static uint16_t host_timeout_ticks_remaining;

void on_panel_tick(void) { is_tick_pending = 1; }

static void poll_button(void)
{
    static uint8_t is_pressed, changed_ticks;
    if (!is_tick_pending) return;
    is_tick_pending = 0;
    if (host_timeout_ticks_remaining) host_timeout_ticks_remaining--;
    if (port_is_button_pressed() == is_pressed) {
        changed_ticks = 0;
    } else if (++changed_ticks == DEBOUNCE_TICKS) {
        changed_ticks = 0;
        is_pressed = !is_pressed;
        if (is_pressed && !host_timeout_ticks_remaining && MODEL_INPUTS == 1) link_handle_button_press();
    }
}
#endif

void firmware_main(void)
{
    link_start(RX_BUFFER_BYTES);
    port_start();
#if LINK_PANEL
    port_start_panel();
    link_set_outputs(0);
#endif
    for (;;) {
        while (rx_buffer_has_data()) {
            const uint8_t byte = rx_buffer[tail];
            tail = get_next_index(tail);
            link_receive(byte);
#if LINK_PANEL
            host_timeout_ticks_remaining = HOST_TIMEOUT_TICKS;
#endif
        }
#if LINK_PANEL
        poll_button();
#endif
        port_wait_for_interrupt();
    }
}
