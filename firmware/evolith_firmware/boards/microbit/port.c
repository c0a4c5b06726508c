/* BBC micro:bit v1: an nRF51822 whose UART connects to the USB interface chip on P0.24 and P0.25. */
#define UART_IRQ 2
#include "cortex_m.h"

#define CLOCK_TASKS_HFCLKSTART REGISTER(0x40000000)
#define CLOCK_EVENTS_HFCLKSTARTED REGISTER(0x40000100)
#define UART_TASKS_STARTRX REGISTER(0x40002000)
#define UART_TASKS_STARTTX REGISTER(0x40002008)
#define UART_EVENTS_RXDRDY REGISTER(0x40002108)
#define UART_EVENTS_TXDRDY REGISTER(0x4000211C)
#define UART_INTENSET REGISTER(0x40002304)
#define UART_ENABLE REGISTER(0x40002500)
#define UART_PSELTXD REGISTER(0x4000250C)
#define UART_PSELRXD REGISTER(0x40002514)
#define UART_RXD REGISTER(0x40002518)
#define UART_TXD REGISTER(0x4000251C)
#define UART_BAUDRATE REGISTER(0x40002524)
#define TIMER_TASKS_START(n) REGISTER(0x40008000 + 0x1000 * (n))
#define TIMER_TASKS_CLEAR(n) REGISTER(0x4000800C + 0x1000 * (n))
#define TIMER_TASKS_CAPTURE0(n) REGISTER(0x40008040 + 0x1000 * (n))
#define TIMER_EVENTS_COMPARE0(n) REGISTER(0x40008140 + 0x1000 * (n))
#define TIMER_INTENSET(n) REGISTER(0x40008304 + 0x1000 * (n))
#define TIMER_BITMODE(n) REGISTER(0x40008508 + 0x1000 * (n))
#define TIMER_PRESCALER(n) REGISTER(0x40008510 + 0x1000 * (n))
#define TIMER_CC0(n) REGISTER(0x40008540 + 0x1000 * (n))
#define GPIO_OUTSET REGISTER(0x50000508)
#define GPIO_OUTCLR REGISTER(0x5000050C)
#define GPIO_IN REGISTER(0x50000510)
#define GPIO_PIN_CNF(pin) REGISTER(0x50000700 + 4 * (pin))

enum { TX_PIN = 24, RX_PIN = 25, PIN_OUTPUT = 3, PIN_INPUT_PULLED_UP = 3 << 2 };
enum { UART_ENABLED = 4, RXDRDY_INTERRUPT = 1 << 2, BAUD_115200 = 0x01D7E000, BITS_32 = 3 };

void port_start(void)
{
    /* The internal oscillator is too inaccurate for a UART. */
    CLOCK_TASKS_HFCLKSTART = 1;
    while (!CLOCK_EVENTS_HFCLKSTARTED) {}

    GPIO_OUTSET = 1u << TX_PIN;
    GPIO_PIN_CNF(TX_PIN) = PIN_OUTPUT;
    GPIO_PIN_CNF(RX_PIN) = PIN_INPUT_PULLED_UP;
    UART_PSELTXD = TX_PIN;
    UART_PSELRXD = RX_PIN;
    UART_BAUDRATE = BAUD_115200;
    UART_ENABLE = UART_ENABLED;
    UART_INTENSET = RXDRDY_INTERRUPT;
    UART_TASKS_STARTTX = 1;
    UART_TASKS_STARTRX = 1;

    TIMER_BITMODE(0) = BITS_32;
    TIMER_PRESCALER(0) = 0;
    TIMER_TASKS_START(0) = 1;
}

void link_send(uint8_t byte)
{
    UART_TXD = byte;
    while (!UART_EVENTS_TXDRDY) {}
    UART_EVENTS_TXDRDY = 0;
}

uint32_t link_get_elapsed_ticks(void)
{
    TIMER_TASKS_CAPTURE0(0) = 1;
    TIMER_TASKS_CLEAR(0) = 1;
    return TIMER_CC0(0);
}

static void on_uart(void)
{
    while (UART_EVENTS_RXDRDY) {
        if (!rx_buffer_has_space()) {
            DISABLE_IRQ(UART_IRQ);
            return;
        }
        /* Clear first: reading RXD raises the event again if another byte is pending. */
        UART_EVENTS_RXDRDY = 0;
        rx_buffer_push((uint8_t)UART_RXD);
    }
}

#if LINK_PANEL
/* One row of the LED matrix stays high, and a low column lights its LED, so nothing needs scanning. */
enum { FIRST_COLUMN_PIN = 4, ROW_PIN = 13, BUTTON_PIN = 17, TIMER1_IRQ = 9, COMPARE0_INTERRUPT = 1 << 16 };

void port_start_panel(void)
{
    for (unsigned pin = FIRST_COLUMN_PIN; pin <= ROW_PIN; pin++) {
        GPIO_OUTSET = 1u << pin;
        GPIO_PIN_CNF(pin) = PIN_OUTPUT;
    }
    GPIO_PIN_CNF(BUTTON_PIN) = PIN_INPUT_PULLED_UP;
    /* This core has no SysTick. A 16-bit timer at 16 MHz wraps every 4.1 ms. */
    TIMER_PRESCALER(1) = 0;
    TIMER_CC0(1) = 0xFFFF;
    TIMER_INTENSET(1) = COMPARE0_INTERRUPT;
    TIMER_TASKS_START(1) = 1;
    ENABLE_IRQ(TIMER1_IRQ);
}

int port_is_button_pressed(void) { return !(GPIO_IN >> BUTTON_PIN & 1); }

void link_set_outputs(uint8_t outputs)
{
    GPIO_OUTSET = (outputs ^ 0xFFu) << FIRST_COLUMN_PIN;
    GPIO_OUTCLR = (uint32_t)outputs << FIRST_COLUMN_PIN;
}

static void on_timer(void)
{
    TIMER_EVENTS_COMPARE0(1) = 0;
    /* Reading it back ensures that the event is cleared before the handler returns. */
    (void)TIMER_EVENTS_COMPARE0(1);
    on_panel_tick();
}

VECTORS(TIMER1_IRQ, 0, [UART_IRQ] = on_uart, [TIMER1_IRQ] = on_timer);
#else
VECTORS(UART_IRQ, 0, [UART_IRQ] = on_uart);
#endif
