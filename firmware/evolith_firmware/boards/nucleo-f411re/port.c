/* Nucleo-F411RE: USART2 connects to the ST-LINK on PA2 and PA3. The clock is the trimmed 16 MHz HSI,
 * since only some revisions of the board feed the HSE. */
#define UART_IRQ 38
#include "cortex_m.h"

#define RCC_CFGR REGISTER(0x40023808)
#define RCC_AHB1ENR REGISTER(0x40023830)
#define RCC_APB1ENR REGISTER(0x40023840)
#define GPIOA_MODER REGISTER(0x40020000)
#define GPIOA_PUPDR REGISTER(0x4002000C)
#define GPIOA_BSRR REGISTER(0x40020018)
#define GPIOA_AFRL REGISTER(0x40020020)
#define GPIOC_IDR REGISTER(0x40020810)
#define USART_SR REGISTER(0x40004400)
#define USART_DR REGISTER(0x40004404)
#define USART_BRR REGISTER(0x40004408)
#define USART_CR1 REGISTER(0x4000440C)
#define TIM2_CR1 REGISTER(0x40000000)
#define TIM2_CNT REGISTER(0x40000024)
#define TIM2_ARR REGISTER(0x4000002C)

enum { HSI_UNDIVIDED = 0, GPIOAEN = 1 << 0, GPIOCEN = 1 << 2, TIM2EN = 1 << 0, USART2EN = 1 << 17 };
enum { TX_PIN = 2, RX_PIN = 3, MODE_OUTPUT = 1, MODE_ALTERNATE = 2, PULL_UP = 1, AF_USART2 = 7 };
enum { ORE = 1 << 3, RXNE = 1 << 5, TXE = 1 << 7, RE = 1 << 2, TE = 1 << 3, RXNEIE = 1 << 5, UE = 1 << 13 };
#define BAUD 115200

void port_start(void)
{
    RCC_CFGR = HSI_UNDIVIDED;
    RCC_AHB1ENR |= GPIOAEN | GPIOCEN;
    RCC_APB1ENR |= USART2EN | TIM2EN;
    /* A peripheral needs two cycles after its clock starts. */
    (void)RCC_APB1ENR;

    /* The other bits are preserved, since the debugger uses PA13 and PA14. */
    GPIOA_AFRL |= AF_USART2 << 4 * TX_PIN | AF_USART2 << 4 * RX_PIN;
    GPIOA_PUPDR |= PULL_UP << 2 * RX_PIN;
    GPIOA_MODER |= MODE_ALTERNATE << 2 * TX_PIN | MODE_ALTERNATE << 2 * RX_PIN;
    USART_BRR = (CLOCK_HERTZ + BAUD / 2) / BAUD;
    USART_CR1 = UE | TE | RE | RXNEIE;

    TIM2_ARR = 0xFFFFFFFF;
    TIM2_CR1 = 1;
}

void link_send(uint8_t byte)
{
    while (!(USART_SR & TXE)) {}
    USART_DR = byte;
}

uint32_t link_get_elapsed_ticks(void)
{
    const uint32_t ticks = TIM2_CNT;
    TIM2_CNT = 0;
    return ticks;
}

static void on_uart(void)
{
    /* An overrun interrupts too, until DR is read. */
    if (!(USART_SR & (RXNE | ORE))) return;
    if (rx_buffer_has_space()) rx_buffer_push((uint8_t)USART_DR);
    else DISABLE_IRQ(UART_IRQ);
}

#if LINK_PANEL
enum { FIRST_OUTPUT_PIN = 5, OUTPUT_PINS = 6, OUTPUT_MASK = (1 << OUTPUT_PINS) - 1, BUTTON_PIN = 13 };

void port_start_panel(void)
{
    for (unsigned i = 0; i < OUTPUT_PINS; i++) GPIOA_MODER |= (uint32_t)MODE_OUTPUT << 2 * (FIRST_OUTPUT_PIN + i);
    START_SYSTICK();
}

/* The board has an external pull-up. */
int port_is_button_pressed(void) { return !(GPIOC_IDR >> BUTTON_PIN & 1); }

/* The upper half clears pins and the lower half sets them; setting takes priority. */
void link_set_outputs(uint8_t outputs)
{
    GPIOA_BSRR = ((uint32_t)OUTPUT_MASK << 16 | (outputs & OUTPUT_MASK)) << FIRST_OUTPUT_PIN;
}

VECTORS(UART_IRQ, on_panel_tick, [UART_IRQ] = on_uart);
#else
VECTORS(UART_IRQ, 0, [UART_IRQ] = on_uart);
#endif
