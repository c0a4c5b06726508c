/* An Uno under simavr, on a pseudo-terminal whose name is printed.
 * Usage: uno FLASH_IMAGE [ADDRESS_STUCK_AT_ZERO]
 * As on the real board, opening the port resets into the bootloader, and bytes at a wrong baud rate are dropped. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/inotify.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>

enum { HERTZ = 16000000, BOOT_ADDRESS = 0x7E00, MCUSR = 0x54, EXTRF = 2, UCSR0A = 0xC0, U2X = 2, UBRR0 = 0xC4 };
enum { BYTES_PER_SLICE = 12 };

static avr_t *avr;
static int master_fd, host_baud;

static int do_baud_rates_match(void)
{
    const int divisor = (avr->data[UBRR0] | avr->data[UBRR0 + 1] << 8) + 1;
    const int baud = HERTZ / (avr->data[UCSR0A] & U2X ? 8 : 16) / divisor;
    return abs(baud - host_baud) < host_baud / 25;
}

static void on_output(avr_irq_t *irq, uint32_t value, void *unused)
{
    const uint8_t byte = (uint8_t)value;
    if (do_baud_rates_match() && write(master_fd, &byte, 1) != 1) perror("a byte was lost");
}

/* The main loop limits the simulation speed. */
static void skip_sleep(avr_t *core, avr_cycle_count_t cycles) {}

static double get_time_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

int main(int argc, char **argv)
{
    int slave_fd;
    char name[64], events[1024];
    struct termios settings;
    uint32_t no_flags = 0;
    FILE *image = fopen(argv[1], "rb");
    const int inotify_fd = inotify_init();
    if (!image || openpty(&master_fd, &slave_fd, name, NULL, NULL)) return 1;
    inotify_add_watch(inotify_fd, name, IN_OPEN);
    puts(name);
    fflush(stdout);

    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    if (fread(avr->flash, 1, avr->flashend + 1, image) != avr->flashend + 1) return 1;
    avr->frequency = HERTZ;
    avr->codeend = avr->flashend;
    avr->reset_pc = BOOT_ADDRESS;
    avr->sleep = skip_sleep;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &no_flags);
    avr_irq_t *uart = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), 0);
    avr_irq_register_notify(uart + UART_IRQ_OUTPUT, on_output, NULL);

    for (;;) {
        const double start = get_time_seconds();
        uint8_t bytes[BYTES_PER_SLICE];
        /* The first read blocks, so the board uses no CPU time until the port is opened. */
        if (read(inotify_fd, events, sizeof events) > 0) {
            fcntl(inotify_fd, F_SETFL, O_NONBLOCK);
            fcntl(master_fd, F_SETFL, O_NONBLOCK);
            avr_reset(avr);
            avr->data[MCUSR] = EXTRF;
        }
        const ssize_t received = read(master_fd, bytes, sizeof bytes);
        tcgetattr(slave_fd, &settings);
        host_baud = cfgetospeed(&settings) == B57600 ? 57600 : cfgetospeed(&settings) == B115200 ? 115200 : 9600;
        /* simavr counts 11 bits to a byte, and would queue whatever came faster. */
        const int byte_cycles = 11 * (HERTZ / host_baud);
        for (int index = 0; index < BYTES_PER_SLICE; index++) {
            const avr_cycle_count_t end = avr->cycle + byte_cycles;
            if (index < received && do_baud_rates_match()) avr_raise_irq(uart + UART_IRQ_INPUT, bytes[index]);
            while (avr->cycle < end && (avr->state == cpu_Running || avr->state == cpu_Sleeping)) avr_run(avr);
        }
        if (argc > 2) avr->flash[atoi(argv[2])] = 0;
        /* Never faster than real time, or the bootloader's watchdog would expire before the host replies. */
        const double remaining_seconds = (double)BYTES_PER_SLICE * byte_cycles / HERTZ - (get_time_seconds() - start);
        if (remaining_seconds > 0) usleep((useconds_t)(remaining_seconds * 1e6));
    }
}
