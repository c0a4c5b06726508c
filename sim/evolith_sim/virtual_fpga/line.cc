// The clock and the host's end of the serial line, around a module `top` with ports clk, rx and tx.
#include "design.cc"

// All that a design needs from the C++ library, which zig would take over a minute to build.
void *operator new(size_t size)
{
    if (void *memory = malloc(size)) return memory;
    abort();
}
void *operator new[](size_t size) { return operator new(size); }
void operator delete(void *memory) noexcept { free(memory); }
void operator delete(void *memory, size_t) noexcept { free(memory); }
void operator delete[](void *memory) noexcept { free(memory); }
void std::__libcpp_verbose_abort(const char *, ...) noexcept { abort(); }

namespace {

// The timeout for a design whose registers never stop changing. No request takes this many clocks.
constexpr unsigned MAX_IDLE_CLOCKS = 1 << 21;
constexpr unsigned FRAME_BITS = 10;

struct Line {
    cxxrtl_design::p_top top;
    unsigned clocks_per_bit;
    bool settles_in_one_pass = false;

    // One rising edge, in half the work of toggling the clock. Returns whether any register changed.
    bool step_clock()
    {
        if (!settles_in_one_pass) top.step();
        top.prev_p_clk.set(false);
        settles_in_one_pass = top.eval();
        return top.commit();
    }
};

}

#ifdef _WIN32
#define EXPORT extern "C" __declspec(dllexport)
#else
#define EXPORT extern "C" __attribute__((visibility("default")))
#endif

EXPORT Line *line_open(unsigned clocks_per_bit)
{
    Line *line = new Line;
    line->clocks_per_bit = clocks_per_bit;
    line->top.p_rx.set(true);
    line->top.p_clk.set(true);
    line->top.prev_p_clk.set(true);
    return line;
}

EXPORT void line_close(Line *line) { delete line; }

// Sends `size` bytes of `tx_buffer` back to back, then runs until no register changes or `rx_buffer` has
// `capacity` bytes. Returns the number of bytes received.
EXPORT size_t line_exchange(Line *line, const uint8_t *tx_buffer, size_t size, uint8_t *rx_buffer, size_t capacity)
{
    const unsigned bit_clocks = line->clocks_per_bit;
    unsigned tx_shift = 0, tx_timer = 0, rx_shift = 0, rx_bits_left = 0, rx_timer = 0, idle_clocks = 0;
    size_t count = 0;
    while (count < capacity && idle_clocks++ < MAX_IDLE_CLOCKS) {
        if (!tx_timer && (tx_shift || size)) {
            if (!tx_shift) {
                tx_shift = 1u << (FRAME_BITS - 1) | *tx_buffer++ << 1;
                size--;
            }
            line->top.p_rx.set<bool>(tx_shift & 1);
            tx_shift >>= 1;
            tx_timer = bit_clocks;
            idle_clocks = 0;
        }
        const bool changed = line->step_clock(), tx = line->top.p_tx.get<bool>();
        if (tx_timer) tx_timer--;
        else if (!changed && !rx_bits_left) break;

        if (!rx_bits_left) {
            if (tx) continue;
            rx_bits_left = FRAME_BITS - 1;
            rx_timer = bit_clocks + bit_clocks / 2;
        } else if (!--rx_timer) {
            rx_timer = bit_clocks;
            if (--rx_bits_left) {
                rx_shift = rx_shift >> 1 | tx << 7;
            } else if (tx) {
                rx_buffer[count++] = rx_shift;
                idle_clocks = 0;
            }
        }
    }
    return count;
}
