/* The device side of the link protocol, in portable C99 with no dependency on a board. */
#ifndef EVOLITH_LINK_H
#define EVOLITH_LINK_H

#include <stdint.h>

/* Resets the model and closes the link. `buffer_bytes` is the capacity of the receive buffer. */
void link_start(uint16_t buffer_bytes);

/* Processes the next `byte` from the host. At the end of a request it runs the model and sends the reply. */
void link_receive(uint8_t byte);

/* Supplied by the port: transmits `byte`. It may block, provided that reception continues. */
void link_send(uint8_t byte);

/* Supplied by the port if link_config.h defines LINK_TICKS_PER_SECOND: the ticks since the last call. */
uint32_t link_get_elapsed_ticks(void);

/* Supplied by the port if LINK_PANEL is set: drives the pins from a machine's first eight `outputs`,
 * the first of which is bit 0. */
void link_set_outputs(uint8_t outputs);

/* With LINK_PANEL: steps the machine with its first input set. This closes the link, so that a host
 * that resumes gets a rejection instead of replies from a changed state. */
void link_handle_button_press(void);

#endif
