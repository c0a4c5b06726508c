/* Code shared by the Arm ports. Each includes it once, after defining UART_IRQ. */
#include "port.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define SCB_VTOR REGISTER(0xE000ED08)
#define ENABLE_IRQ(irq) (REGISTER(0xE000E100 + (irq) / 32 * 4) = 1u << (irq) % 32)
#define DISABLE_IRQ(irq) (REGISTER(0xE000E180 + (irq) / 32 * 4) = 1u << (irq) % 32)

/* Counts the core's clock, and interrupts every 4 ms. */
#define START_SYSTICK() (SYST_RVR = CLOCK_HERTZ / 250 - 1, SYST_CVR = 0, SYST_CSR = 7)

/* The vector table: the stack pointer, the exception handlers, and interrupt handlers up to `last_irq`. */
#define VECTORS(last_irq, systick, ...) \
    __attribute__((section(".vectors"), used)) static const struct { \
        uint32_t *stack; \
        void (*exceptions[15])(void); \
        void (*interrupts[(last_irq) + 1])(void); \
    } vectors = {stack_top, {on_reset, on_fault, on_fault, [14] = systick}, {__VA_ARGS__}}

extern uint32_t bss_start[], bss_end[], stack_top[];

void port_wait_for_interrupt(void)
{
    /* A masked interrupt still ends the sleep, so none is missed between the test and the WFI. */
    __asm__ volatile("cpsid i" : : : "memory");
    ENABLE_IRQ(UART_IRQ);
    if (!rx_buffer_has_data()) __asm__ volatile("wfi");
    __asm__ volatile("cpsie i" : : : "memory");
}

static void on_fault(void)
{
    for (;;) {}
}

void on_reset(void)
{
    for (uint32_t *word = bss_start; word < bss_end; word++) *word = 0;
    firmware_main();
}
