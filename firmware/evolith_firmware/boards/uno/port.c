/* Arduino Uno: an ATmega328P at 16 MHz. A bootloader may have used the UART and timer 1. */
#include "port.h"

#define REGISTER(address) (*(volatile uint8_t *)(address))
#define DDRB REGISTER(0x24)
#define PORTB REGISTER(0x25)
#define PIND REGISTER(0x29)
#define PORTD REGISTER(0x2B)
#define TIFR1 REGISTER(0x36)
#define TCCR0B REGISTER(0x45)
#define SMCR REGISTER(0x53)
#define TIMSK0 REGISTER(0x6E)
#define TCCR1B REGISTER(0x81)
#define TCNT1L REGISTER(0x84)
#define TCNT1H REGISTER(0x85)
#define UCSR0A REGISTER(0xC0)
#define UCSR0B REGISTER(0xC1)
#define UCSR0C REGISTER(0xC2)
#define UBRR0L REGISTER(0xC4)
#define UBRR0H REGISTER(0xC5)
#define UDR0 REGISTER(0xC6)

enum { U2X = 1 << 1, UDRE = 1 << 5, TXEN = 1 << 3, RXEN = 1 << 4, RXCIE = 1 << 7, FRAME_8N1 = 6 };
enum { RX_PIN = 0, SLEEP_IDLE = 1, TOV = 1, TOIE = 1, CLOCK_BY_8 = 2, CLOCK_BY_256 = 4 };
#define BAUD 115200

void port_start(void)
{
    /* 117,647 baud is the nearest, and is what the Uno's own USB chip uses for 115,200. */
    UCSR0A = U2X;
    UBRR0H = 0;
    UBRR0L = (CLOCK_HERTZ / 8 + BAUD / 2) / BAUD - 1;
    UCSR0C = FRAME_8N1;
    UCSR0B = TXEN | RXEN;
    PORTD = 1 << RX_PIN;
    TCCR1B = CLOCK_BY_8;
    SMCR = SLEEP_IDLE;
}

void port_wait_for_interrupt(void)
{
    __asm__ volatile("cli" : : : "memory");
    UCSR0B = TXEN | RXEN | RXCIE;
    /* The instruction after SEI runs before any interrupt, so none is missed before the sleep. */
    if (!rx_buffer_has_data()) __asm__ volatile("sei\n sleep" : : : "memory");
    __asm__ volatile("sei" : : : "memory");
}

void link_send(uint8_t byte)
{
    while (!(UCSR0A & UDRE)) {}
    UDR0 = byte;
}

/* The overflow flag is a seventeenth bit, which gives a range of 65 ms.
 * The low byte is read first and written last. */
uint32_t link_get_elapsed_ticks(void)
{
    const uint8_t low = TCNT1L, high = TCNT1H, overflow = TIFR1 & TOV;
    TCNT1H = 0;
    TCNT1L = 0;
    TIFR1 = TOV;
    return (uint32_t)overflow << 16 | (uint16_t)high << 8 | low;
}

__attribute__((signal, used)) void __vector_18(void)
{
    if (rx_buffer_has_space()) rx_buffer_push(UDR0);
    else UCSR0B = TXEN | RXEN;
}

#if LINK_PANEL
enum { BUTTON_PIN = 2, OUTPUT_MASK = 0x3F, LED_MASK = 1 << 5 };

void port_start_panel(void)
{
    DDRB = OUTPUT_MASK;
    PORTD |= 1 << BUTTON_PIN;
    TCCR0B = CLOCK_BY_256;
    TIMSK0 = TOIE;
}

int port_is_button_pressed(void) { return !(PIND >> BUTTON_PIN & 1); }

void link_set_outputs(uint8_t outputs)
{
    uint8_t pins = 0;
    for (uint8_t pin = LED_MASK; pin; pin >>= 1, outputs >>= 1) if (outputs & 1) pins |= pin;
    PORTB = pins;
}

__attribute__((signal, used)) void __vector_16(void) { on_panel_tick(); }
#define TIMER0_OVERFLOW "__vector_16"
#else
#define TIMER0_OVERFLOW "on_reset"
#endif

/* Compilers expect zero in r1, and reference __do_copy_data and __do_clear_bss to initialize variables. */
__asm__(".section .vectors, \"ax\", @progbits\n"
        ".rept 16\n jmp on_reset\n .endr\n"
        "jmp " TIMER0_OVERFLOW "\n jmp on_reset\n jmp __vector_18\n"
        ".section .text.on_reset, \"ax\", @progbits\n"
        ".global on_reset, __do_copy_data, __do_clear_bss\n"
        ".type on_reset, @function\n"
        "on_reset: clr r1\n out 0x3F, r1\n"
        "ldi r26, lo8(stack_top - 1)\n ldi r27, hi8(stack_top - 1)\n out 0x3E, r27\n out 0x3D, r26\n"
        "__do_copy_data: ldi r26, lo8(data_start)\n ldi r27, hi8(data_start)\n"
        "ldi r30, lo8(data_image)\n ldi r31, hi8(data_image)\n ldi r24, hi8(bss_start)\n rjmp 2f\n"
        "1: lpm r0, Z+\n st X+, r0\n"
        "2: cpi r26, lo8(bss_start)\n cpc r27, r24\n brne 1b\n"
        "__do_clear_bss: ldi r24, hi8(bss_end)\n"
        "3: st X+, r1\n cpi r26, lo8(bss_end)\n cpc r27, r24\n brne 3b\n"
        "jmp firmware_main\n"
        ".text");
