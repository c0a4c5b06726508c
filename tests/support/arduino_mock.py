"""The part of the Arduino API that the sketches use, on a simulated clock."""

ARDUINO_H = """
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#define F(text) text
static uint64_t clock_us, println_duration_us;
static inline uint32_t micros() { return (uint32_t)clock_us; }
static struct {
    void begin(long) {}
    int available() { return 0; }
    int read() { return -1; }
    void write(uint8_t) {}
    void print(const char *) {}
    void println(const char *text) { puts(text); }
    void println(double value, int decimals) {
        printf("%.*f\\n", decimals, value);
        clock_us += println_duration_us;
    }
} Serial;
"""
