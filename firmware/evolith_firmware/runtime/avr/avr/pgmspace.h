/* The bundled compiler has no avr-libc. This is the subset that a model uses. */
#include <stdint.h>

/* A section for each table, so that the linker can drop those that are unused. */
#define PROGMEM_NAMED(line) __attribute__((section(".progmem." #line)))
#define PROGMEM_AT(line) PROGMEM_NAMED(line)
#define PROGMEM PROGMEM_AT(__LINE__)

static inline __attribute__((always_inline)) uint16_t pgm_read_word(const void *address)
{
    uint16_t word;
    __asm__("lpm %A0, Z+\n lpm %B0, Z" : "=&r"(word), "+z"(address));
    return word;
}
