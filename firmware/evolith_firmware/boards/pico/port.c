/* Raspberry Pi Pico: an RP2040 that runs from its 12 MHz crystal, with UART0 on GP0 and GP1. */
#define UART_IRQ 20
#include "cortex_m.h"

#define SSI_CTRLR0 REGISTER(0x18000000)
#define SSI_CTRLR1 REGISTER(0x18000004)
#define SSI_SSIENR REGISTER(0x18000008)
#define SSI_BAUDR REGISTER(0x18000014)
#define SSI_SPI_CTRLR0 REGISTER(0x180000F4)
#define CLK_REF_CTRL REGISTER(0x40008030)
#define CLK_REF_SELECTED REGISTER(0x40008038)
#define CLK_SYS_CTRL REGISTER(0x4000803C)
#define CLK_PERI_CTRL REGISTER(0x40008048)
#define RESETS_RESET REGISTER(0x4000C000)
#define RESETS_RESET_DONE REGISTER(0x4000C008)
#define GPIO_CTRL(pin) REGISTER(0x40014004 + 8 * (pin))
#define PADS_GPIO(pin) REGISTER(0x4001C004 + 4 * (pin))
#define XOSC_CTRL REGISTER(0x40024000)
#define XOSC_STATUS REGISTER(0x40024004)
#define XOSC_STARTUP REGISTER(0x4002400C)
#define UART_DR REGISTER(0x40034000)
#define UART_FR REGISTER(0x40034018)
#define UART_IBRD REGISTER(0x40034024)
#define UART_FBRD REGISTER(0x40034028)
#define UART_LCR_H REGISTER(0x4003402C)
#define UART_CR REGISTER(0x40034030)
#define UART_IMSC REGISTER(0x40034038)
#define TIMER_TIMERAWL REGISTER(0x40054028)
#define WATCHDOG_TICK REGISTER(0x4005802C)
#define SIO_GPIO_IN REGISTER(0xD0000004)
#define SIO_GPIO_OUT REGISTER(0xD0000010)
#define SIO_GPIO_OE REGISTER(0xD0000020)

enum { XOSC_1_TO_15_MHZ = 0xAA0, XOSC_ENABLE = 0xFAB << 12, FROM_XOSC = 2, FROM_CLK_REF = 0 };
enum { CLOCK_ENABLE = 1 << 11, TICK_ENABLE = 1 << 9 };
enum { IO_BANK0 = 1 << 5, PADS_BANK0 = 1 << 8, TIMER = 1 << 21, UART0 = 1 << 22 };
enum { TX_PIN = 0, RX_PIN = 1, FUNCTION_UART = 2, FUNCTION_SIO = 5, PAD_PULLED_UP = 0x5A };
enum { RXFE = 1 << 4, TXFF = 1 << 5, FIFOS_8N1 = 0x70, UART_ON = 0x301, RXIM = 1 << 4, RTIM = 1 << 6 };
#define BAUD 115200

extern const uint32_t vectors_start[];

/* The boot ROM copies this to RAM and runs it there, so it may call nothing. It maps the flash
 * with the plain 03h read, which every flash chip supports. The build appends its checksum. */
__attribute__((section(".boot2"), used)) static void boot2(void)
{
    SSI_SSIENR = 0;
    SSI_BAUDR = 4;
    SSI_CTRLR0 = 31 << 16 | 3 << 8; /* 32-bit frames, read as from an EEPROM */
    SSI_SPI_CTRLR0 = 0x03 << 24 | 2 << 8 | 6 << 2; /* the command, its 8 bits, and 24 of address */
    SSI_CTRLR1 = 0;
    SSI_SSIENR = 1;
    SCB_VTOR = (uint32_t)vectors_start;
    const volatile uint32_t *table = vectors_start;
    __asm__ volatile("msr msp, %0\n bx %1" : : "l"(table[0]), "l"(table[1]));
    __builtin_unreachable();
}

void port_start(void)
{
    XOSC_CTRL = XOSC_1_TO_15_MHZ;
    XOSC_STARTUP = CLOCK_HERTZ / 100 / 256; /* 10 ms, for slow crystals */
    XOSC_CTRL = XOSC_ENABLE | XOSC_1_TO_15_MHZ;
    while (!(XOSC_STATUS >> 31)) {}
    CLK_REF_CTRL = FROM_XOSC;
    while (!(CLK_REF_SELECTED >> FROM_XOSC & 1)) {}
    CLK_SYS_CTRL = FROM_CLK_REF;
    CLK_PERI_CTRL = CLOCK_ENABLE;
    WATCHDOG_TICK = TICK_ENABLE | CLOCK_HERTZ / LINK_TICKS_PER_SECOND;

    const uint32_t reset_mask = IO_BANK0 | PADS_BANK0 | TIMER | UART0;
    RESETS_RESET &= ~reset_mask;
    while (~RESETS_RESET_DONE & reset_mask) {}

    const uint32_t divisor = (4 * CLOCK_HERTZ + BAUD / 2) / BAUD; /* in 64ths */
    UART_IBRD = divisor / 64;
    UART_FBRD = divisor % 64;
    UART_LCR_H = FIFOS_8N1; /* this write also latches the divisor */
    UART_IMSC = RXIM | RTIM;
    UART_CR = UART_ON;
    PADS_GPIO(RX_PIN) = PAD_PULLED_UP;
    GPIO_CTRL(TX_PIN) = FUNCTION_UART;
    GPIO_CTRL(RX_PIN) = FUNCTION_UART;
}

void link_send(uint8_t byte)
{
    while (UART_FR & TXFF) {}
    UART_DR = byte;
}

uint32_t link_get_elapsed_ticks(void)
{
    static uint32_t last_ticks;
    const uint32_t previous_ticks = last_ticks;
    last_ticks = TIMER_TIMERAWL;
    return last_ticks - previous_ticks;
}

static void on_uart(void)
{
    while (!(UART_FR & RXFE)) {
        if (!rx_buffer_has_space()) {
            DISABLE_IRQ(UART_IRQ);
            return;
        }
        rx_buffer_push((uint8_t)UART_DR);
    }
}

#if LINK_PANEL
enum { FIRST_OUTPUT_PIN = 2, BUTTON_PIN = 15, LED_PIN = 25 };

void port_start_panel(void)
{
    for (unsigned i = 0; i < 8; i++) GPIO_CTRL(FIRST_OUTPUT_PIN + i) = FUNCTION_SIO;
    GPIO_CTRL(LED_PIN) = FUNCTION_SIO;
    SIO_GPIO_OE = 0xFFu << FIRST_OUTPUT_PIN | 1u << LED_PIN;
    PADS_GPIO(BUTTON_PIN) = PAD_PULLED_UP;
    START_SYSTICK();
}

int port_is_button_pressed(void) { return !(SIO_GPIO_IN >> BUTTON_PIN & 1); }

void link_set_outputs(uint8_t outputs)
{
    SIO_GPIO_OUT = (uint32_t)outputs << FIRST_OUTPUT_PIN | (outputs & 1u) << LED_PIN;
}

VECTORS(UART_IRQ, on_panel_tick, [UART_IRQ] = on_uart);
#else
VECTORS(UART_IRQ, 0, [UART_IRQ] = on_uart);
#endif
