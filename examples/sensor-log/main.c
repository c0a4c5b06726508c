/* Replays the log on standard input as firmware would receive it, one sample at a time, and prints the
 * model's prediction for each row. */
#include <stdio.h>
#include <time.h>

#include "block.h"

typedef struct {
    time_t time;
    block_real_t inputs[BLOCK_INPUTS];
    block_real_t measured[BLOCK_OUTPUTS];
} sample;

/* On a board, this would read the clock and the sensors. */
static int read_sample(sample *current)
{
    struct tm date = {0};
    double heater, fan, ambient, block;
    int field_count = scanf("%d-%d-%d %d:%d:%d,%*[^,],%lf,%lf,%lf,%lf", &date.tm_year, &date.tm_mon, &date.tm_mday,
                       &date.tm_hour, &date.tm_min, &date.tm_sec, &heater, &fan, &ambient, &block);
    if (field_count != 10)
        return 0;
    current->inputs[BLOCK_IN_HEATER_PCT] = (block_real_t)heater;
    current->inputs[BLOCK_IN_FAN_RPM] = (block_real_t)fan;
    current->inputs[BLOCK_IN_AMBIENT_C] = (block_real_t)ambient;
    current->measured[BLOCK_OUT_BLOCK_C] = (block_real_t)block;
    date.tm_year -= 1900;
    date.tm_mon -= 1;
    current->time = mktime(&date);
    return 1;
}

int main(void)
{
    block_state state;
    block_input_t in[BLOCK_INPUTS];
    block_output_t out[BLOCK_OUTPUTS], measured[BLOCK_OUTPUTS];
    block_real_t predicted[BLOCK_OUTPUTS];
    char header[100];
    sample current;
    time_t last_step_time = 0;

    if (block_selftest() != 0) {
        fputs("this build does not compute what the host computed\n", stderr);
        return 1;
    }
    if (!fgets(header, sizeof header, stdin))
        return 1;
    puts("block_c");

    block_reset(&state);
    while (read_sample(&current)) {
        /* -999 is the model's missing code. Skip the sample, which leaves a gap. */
        if (block_encode(current.inputs, in) & BLOCK_NOT_A_NUMBER) {
            puts("\"\"");
            continue;
        }
        if (difftime(current.time, last_step_time) > 1.5 * BLOCK_SAMPLE_PERIOD_SECONDS)
            block_reset(&state);
        last_step_time = current.time;

        unsigned status = block_step(&state, in, out);
        block_decode(out, predicted);
        if (status & BLOCK_WARMING_UP)
            puts("\"\"");
        else
            printf("%.17g\n", predicted[BLOCK_OUT_BLOCK_C]);

        /* Without this, the model free-runs and needs no thermometer. */
        if (block_encode_measured(current.measured, measured) & BLOCK_NOT_A_NUMBER)
            block_reset(&state);
        else
            block_observe(&state, measured);
    }
    return 0;
}
