/* The functions that a board's port.c defines, in addition to those that link.h requires and the start-up
 * code that calls firmware_main. */
#ifndef EVOLITH_PORT_H
#define EVOLITH_PORT_H

#include "link.h"
#include "link_config.h"

/* Sets up the clock, the pins, the UART and the timer. */
void port_start(void);

/* Enables the receive interrupt, and sleeps until an interrupt unless rx_buffer_has_data(). */
void port_wait_for_interrupt(void);

/* With LINK_PANEL: sets up the output pins, the button, and an interrupt that calls on_panel_tick every 4 ms. */
void port_start_panel(void);
int port_is_button_pressed(void);

/* Functions that a port calls. Its receive interrupt fills the buffer, and disables itself when that is full. */
void firmware_main(void);
int rx_buffer_has_data(void);
int rx_buffer_has_space(void);
void rx_buffer_push(uint8_t byte);
void on_panel_tick(void);

#endif
